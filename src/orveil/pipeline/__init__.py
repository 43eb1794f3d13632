"""Declares the stages of the analysis, and runs them chunk by chunk into the work folder."""
