"""Structure from motion: cameras for images that come without any. Start at `pipeline`."""
