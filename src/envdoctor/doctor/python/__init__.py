"""Trials between two Python environments, on either engine."""
