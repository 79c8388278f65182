"""The table functions on Arrow columns: options, encoding, and the joins. Engines reach them through `Operation`."""
