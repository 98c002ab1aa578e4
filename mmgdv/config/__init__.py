"""Config loading, and the resolution of each ``"auto"`` value."""
