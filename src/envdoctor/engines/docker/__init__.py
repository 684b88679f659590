"""Environments as images, attempts as containers."""
