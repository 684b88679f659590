"""Turn the exit code, crashes and output of a process into an outcome, a summary and a signature."""
