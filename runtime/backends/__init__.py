"""What runs a graph on a batch of frames."""
