"""`matrix init`: a first matrix for a repro."""
