"""What lets a device go on where it stopped: its clock, its stream's state and the files that it has scored."""
