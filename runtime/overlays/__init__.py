"""Pictures that show where a segmenter is not to be trusted."""
