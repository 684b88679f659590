"""A diagnosis with no good side: an inspection suggests an edit, and a run proves it."""
