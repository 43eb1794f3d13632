"""The paper's metrics. Start at `metrics.py`."""
