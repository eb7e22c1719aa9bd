"""Commissioning a scanner from phantom scans, and what its record lets an image claim."""
