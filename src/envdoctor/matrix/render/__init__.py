"""Render the templates of a cell's keys into its recipe."""
