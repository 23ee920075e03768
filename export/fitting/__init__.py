"""What the fits of all tasks share."""
