"""Write a stored cell, or the environment of a planned one, as a folder that needs no envdoctor."""
