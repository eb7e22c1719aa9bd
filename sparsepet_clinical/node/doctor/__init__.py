"""What is wrong with this machine, or with a node on it. No check changes a node."""
