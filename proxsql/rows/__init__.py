"""Encoded rows, and the one distance between two of them that every search confirms by."""
