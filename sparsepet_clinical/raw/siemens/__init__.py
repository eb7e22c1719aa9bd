"""The Siemens mMR's list mode, sinograms and norm. Checking a header imports no numba."""
