"""Turn axes, `exclude` and `include` into a list of cells."""
