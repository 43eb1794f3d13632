"""One camera through time."""
