"""From what a process left behind to an outcome, a summary and a signature."""
