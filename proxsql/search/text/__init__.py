"""Searches and matrices on text, with many short texts side by side in SIMD lanes."""
