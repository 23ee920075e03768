"""The server: collector, store and dashboard."""
