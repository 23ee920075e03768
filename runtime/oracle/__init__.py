"""Follows one camera's frames: a score for each, a window of them, and a report on that."""
