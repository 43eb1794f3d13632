"""Spends the search for heads where the picture changes and nobody is known to be."""
