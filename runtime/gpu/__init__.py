"""The GPU backends. Nothing imports them until one is used."""
