"""Read a machine or pasted text, and judge it against results."""
