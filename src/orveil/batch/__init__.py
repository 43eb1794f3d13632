"""Many recordings in one run. Start at `run.py`."""
