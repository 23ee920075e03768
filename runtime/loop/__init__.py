"""What `Monitor` needs in a loop of the user's own: tracks, their engine, its check, and a way to the fleet."""
