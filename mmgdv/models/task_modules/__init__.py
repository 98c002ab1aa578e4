"""Label assigners and anchor generation."""
