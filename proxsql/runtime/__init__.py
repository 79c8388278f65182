"""Threads, progress, stopping and memory limits."""
