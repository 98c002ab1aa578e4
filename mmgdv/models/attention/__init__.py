"""Attention blocks. Each takes ``in_channels`` and preserves the shape of its input."""
