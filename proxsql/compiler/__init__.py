"""Compiling on first use: the cache, raw addresses, and maths traced into SIMD code."""
