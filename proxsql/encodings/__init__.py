"""Arrow columns to rows, a file for each kind of input."""
