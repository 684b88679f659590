"""The Docker engine: an environment is an image, and an attempt is a container."""
