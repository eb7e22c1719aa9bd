"""Scanners, detector layouts, projection and reconstruction."""
