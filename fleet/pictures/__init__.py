"""Cameras' pictures, and the operator's requests to cameras."""
