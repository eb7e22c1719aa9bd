"""Sending DICOM objects to peers."""
