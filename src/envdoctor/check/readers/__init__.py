"""Read a user's configuration from this machine or from pasted text."""
