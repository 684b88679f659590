"""`report merge`: shards, or runs from several machines, as one run."""
