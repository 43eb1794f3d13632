"""The work folder and its versions."""
