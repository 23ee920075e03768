"""The demo, and the data that it ships."""
