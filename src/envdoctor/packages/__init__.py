"""Package managers and downloads: list versions, resolve, fetch, and read what is installed."""
