"""Environments as folders, attempts as processes of this machine."""
