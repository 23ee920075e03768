"""The folder that export writes: reading it, opening it on a backend, and checking it there."""
