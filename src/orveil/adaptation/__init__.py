"""Self-training on the footage of one site. Start at `run.py`."""
