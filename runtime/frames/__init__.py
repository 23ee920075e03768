"""Where frames come from, and what can be told of them without a model."""
