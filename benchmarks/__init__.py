"""Reproduces every figure in docs/figures.md."""
