"""The matrix file: read, validate, expand, select and sample."""
