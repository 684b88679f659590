"""Trials in a real environment: the user's own, or an image, with a few edits."""
