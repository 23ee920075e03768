"""The detection task on a device: boxes, the probability that each is right, and the objects that were missed."""
