"""Sending and receiving DICOM objects."""
