"""Read a matrix file's YAML, and check the type of each key."""
