"""What devices and collectors say to each other."""
