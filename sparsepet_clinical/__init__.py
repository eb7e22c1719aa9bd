"""A DICOM node and command line for PET/MR. The public API is `sparsepet_clinical.api`."""

__version__ = "0.3.0"
