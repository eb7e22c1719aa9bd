"""Raw PET formats, read into and written from an `Acquisition`."""
