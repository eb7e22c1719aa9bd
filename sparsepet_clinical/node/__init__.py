"""The DICOM node: listener, spool, ledger, scheduler and delivery."""
