"""The local engine: an environment is a folder, and an attempt is a process on this machine."""
