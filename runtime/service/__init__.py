"""`run`: frame loops that outlast new bundles, restarts and faults."""
