"""Run a vision model and estimate its accuracy without labels. The public API is `sightcheck.api`."""
