"""Name the frames of a stack, and prepare them to be stored."""
