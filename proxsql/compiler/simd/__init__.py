"""Kernels traced from a measure's maths into explicit SIMD code.

Explicit lanes fix the order of every sum, so a pair's distance is the same number in every loop and for both float
types. Each kernel is a small C function that the measure-agnostic loops call by address.
"""
