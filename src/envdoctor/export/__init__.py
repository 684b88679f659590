"""`matrix export`: write a stored cell as a folder that runs without envdoctor."""
