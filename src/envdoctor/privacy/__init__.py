"""What may leave this machine. Files, variables and URLs have one rule each, which every output goes through."""
