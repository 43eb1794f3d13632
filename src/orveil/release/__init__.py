"""Renders, verifies and signs off the output folder, and writes its reports."""
