"""Simulated studies sent through a node on loopback."""
