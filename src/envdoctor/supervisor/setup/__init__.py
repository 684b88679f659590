"""Prepare the folder, the namespaces and the machine settings of an attempt."""
