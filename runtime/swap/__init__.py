"""What lets a running device change its bundle: loading one in full, and watching its path."""
