"""Read images, and run trials between two of them."""
