"""Drawing frames on the device for people to audit."""
