"""Optimizers, their wrapper and parameter groups, and the learning-rate schedule."""
