"""Read package listings and lock files."""
