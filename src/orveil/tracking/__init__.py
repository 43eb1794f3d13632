"""Tracks boxes through time within one camera."""
