"""Rows that are fitted, encoded and built for searching once, and the file that stores them."""
