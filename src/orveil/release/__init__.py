"""The output folder, which holds only what may be released."""
