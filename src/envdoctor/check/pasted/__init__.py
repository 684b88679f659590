"""Patterns that find versions, errors and stacks in pasted text."""
