"""A camera's usual view, and how a picture differs from it."""
