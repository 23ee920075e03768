"""`Monitor` and `Hub`: the oracle in a loop of the user's own."""
