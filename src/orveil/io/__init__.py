"""Reads and writes video, pictures and sound (`media`), and text formats (`formats`)."""
