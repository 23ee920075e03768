"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Takes a stage's name, and how much of it is done out of a total."""
