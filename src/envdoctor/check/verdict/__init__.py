"""Compare a user's configuration with the measured cells."""
