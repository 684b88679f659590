"""The inspections. To add one, write a module with `inspect(scene)`, and put it in a list in `registry.py`."""
