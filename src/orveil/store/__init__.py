"""The work folder: its manifest, each camera's stage results, and the reviewers' edits."""
