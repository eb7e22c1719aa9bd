"""The plugin `low-dose`: standard-dose brain PET from low-dose PET and MR, by mapping-based sparse coding."""
