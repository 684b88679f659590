"""Run a repro once, and provide the environments and the journal for many such runs."""
