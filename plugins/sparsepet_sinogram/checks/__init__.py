"""Checks of a scan and of its restoration, from the measured data alone."""
