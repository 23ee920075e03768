"""What the tasks share in reading labels: where a set's files lie, and the files of labelling tools."""
