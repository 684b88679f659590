"""Debian packages, installed with apt."""
