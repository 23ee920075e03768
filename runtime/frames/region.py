"""A part of a camera's picture."""

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the picture."""
