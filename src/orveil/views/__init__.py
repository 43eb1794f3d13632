"""Between cameras: who is who, and who was missed. Start at `association.py`."""
