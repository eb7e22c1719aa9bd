"""Match, load, run, gate and publish."""
