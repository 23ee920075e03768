"""Export for segmenters."""
