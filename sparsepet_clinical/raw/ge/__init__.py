"""GE's raw data files, RDF version 9."""
