"""Reads a user's ONNX graph, and makes a bundle's graph of it."""
