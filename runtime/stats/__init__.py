"""A window's sums, and the interval, shift and rare classes that are read from them."""
