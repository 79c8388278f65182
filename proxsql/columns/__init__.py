"""Arrow in, typed buffers out, and the words for what is wrong with an input."""
