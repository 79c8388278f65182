"""Frames in and out of the Python table functions. Every library's data crosses as Arrow."""
