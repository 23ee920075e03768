"""A loaded model and its cameras, as every command and `Monitor` use them."""
