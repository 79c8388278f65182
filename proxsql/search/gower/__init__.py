"""What the strategy for Gower is made of: a tree of boxes, and the walk through it."""
