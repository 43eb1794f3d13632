"""Self-training on the footage of one site. Start at `self_training.py`."""
