"""Dense matching of rectified pairs."""
