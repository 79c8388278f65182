"""Searches that trade a stated share of the true neighbours for speed."""
