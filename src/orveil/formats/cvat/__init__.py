"""CVAT's XML, version 1.1: "for video", which has tracks, and "for images"."""
