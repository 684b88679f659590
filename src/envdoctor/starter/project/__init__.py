"""A first matrix for a Python project: its test suite, across Pythons and resolutions."""
