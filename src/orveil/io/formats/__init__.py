"""Reads and writes text formats: labels, tracks, CSV tables, settings and HTML."""
