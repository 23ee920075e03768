"""Audits: people label a few frames, and their answers correct the estimate."""
