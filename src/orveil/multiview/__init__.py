"""Synchronizes cameras and associates people across them, without calibration targets or labels."""
