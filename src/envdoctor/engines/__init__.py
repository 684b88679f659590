"""Engines build environments and run attempts in them."""
