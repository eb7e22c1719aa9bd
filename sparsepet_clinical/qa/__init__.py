"""Metrics, verdicts and reports."""
