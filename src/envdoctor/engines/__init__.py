"""Places that make environments and run attempts in them."""
