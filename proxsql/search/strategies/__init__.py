"""The ways of searching, a file each. `registry` lists them."""
