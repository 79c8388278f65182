"""Adapters. Only these import an engine."""
