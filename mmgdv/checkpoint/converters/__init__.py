"""Converters from other checkpoint layouts to mmgdv's state-dict keys."""
