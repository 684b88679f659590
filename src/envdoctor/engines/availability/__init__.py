"""`envdoctor engines`: try what a run needs, and say what to do about each part that does not work."""
