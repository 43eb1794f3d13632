"""Runs the pipeline on one recording (start at `offline.py`), a batch, or live streams."""
