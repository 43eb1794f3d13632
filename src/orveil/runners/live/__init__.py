"""Covers streams as they arrive, after a short look-ahead. Start at `live_run.py`."""
