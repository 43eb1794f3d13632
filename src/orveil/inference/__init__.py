"""Runs the models on keyframes: the first pass, the crop pass and the search for missed heads."""
