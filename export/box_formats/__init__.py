"""The formats in which labelling tools save boxes. `../labels.py` lists them."""
