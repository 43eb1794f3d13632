"""Covers streams as they come, a moment behind."""
