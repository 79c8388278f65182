"""The table functions on Arrow columns, each declared once for every engine."""
