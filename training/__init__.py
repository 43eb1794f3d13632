"""Reproduces the weights that orveil ships. See README.md in this folder."""
