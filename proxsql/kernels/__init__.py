"""Compiled loops and search strategies. They read a measure's declaration and name no measure."""
