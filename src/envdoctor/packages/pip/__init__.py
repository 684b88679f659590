"""pip packages, installed with uv."""
