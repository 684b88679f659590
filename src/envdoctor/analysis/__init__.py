"""What a grid of results means: its findings and fixes, and the repeats that they need."""
