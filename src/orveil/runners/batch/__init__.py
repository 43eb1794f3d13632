"""Runs many recordings, locally or on a Ray cluster. Start at `driver.py`."""
