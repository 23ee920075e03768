"""The collector's pages, API and metrics."""
