"""Small networks that find bodies, heads and face points in one pass."""
