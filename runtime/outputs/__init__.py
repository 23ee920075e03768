"""Files that a run writes, and the frames that it draws for audits."""
