"""The stored format, and the folder that holds it."""
