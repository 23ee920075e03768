"""Helpers that know nothing of frames or models."""
