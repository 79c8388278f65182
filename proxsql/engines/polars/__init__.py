"""The measures and helpers as Polars expressions."""
