"""True orthophotos."""
