"""What changed from run to run, and history.json, which remembers it."""
