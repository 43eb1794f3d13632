"""Spends the head model where the picture changes and nobody is known to be."""
