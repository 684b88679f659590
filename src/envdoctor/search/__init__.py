"""Searches that ask an `Oracle`, and the standard of evidence that they share with findings. They run nothing."""
