"""What runs on the workstation: from a model and labelled images to a bundle."""
