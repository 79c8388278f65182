"""From distances to answers. Each function is an `Operation` on top of the joins and matrices."""
