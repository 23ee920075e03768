"""How the model wants its pictures, and what it calls its classes: from flags, its own files, or a search."""
