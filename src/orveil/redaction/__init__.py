"""Turns tracks into covers, paints them, and raises doubts where a face may still show."""
