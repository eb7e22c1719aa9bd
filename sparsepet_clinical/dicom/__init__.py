"""Reading and writing DICOM series."""
