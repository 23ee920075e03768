"""All that export, `evaluate` and `doctor` know of detectors."""
