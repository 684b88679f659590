"""Run a repro across a matrix of environments, and name the combination that breaks it."""
