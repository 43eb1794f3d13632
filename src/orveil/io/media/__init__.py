"""Decodes, inspects and encodes video, pictures and sound."""
