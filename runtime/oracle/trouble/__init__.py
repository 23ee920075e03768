"""Whether a stream needs a person."""
