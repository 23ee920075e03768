"""One TOML profile for each kind of device."""
