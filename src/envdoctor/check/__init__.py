"""Read a user's configuration from this machine or from pasted text, and compare it with measured results.

The report's page does the same with the scripts in browser/. Tests check that both give the same answers.
"""
