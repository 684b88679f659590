"""Small helpers that know nothing about matrices or results."""
