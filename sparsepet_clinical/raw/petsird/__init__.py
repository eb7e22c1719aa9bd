"""List mode in PETSIRD, the open format for raw PET data. It needs the extra of that name."""
