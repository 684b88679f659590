"""The code that runs inside an image's container, on the supervisor's Python. It has only the standard library."""
