"""The checkpoint format, its metadata, and safe loading of weights."""
