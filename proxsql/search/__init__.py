"""Neighbour searches and matrices. A strategy only proposes pairs, and names no measure."""
