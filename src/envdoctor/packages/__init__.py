"""Package indexes and downloads: list versions, resolve, fetch."""
