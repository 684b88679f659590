"""The answer of a diagnosis: in the terminal, on a page, as an issue and as a matrix."""
