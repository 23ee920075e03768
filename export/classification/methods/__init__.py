"""Fits the optional methods, each only when it is asked for."""
