"""The segmentation task: a class for each pixel."""
