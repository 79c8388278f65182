"""The local outlier factor: `steps` is its arithmetic, and `survey` finds the neighbours on one machine."""
