"""Results as they are printed, on standard output."""
