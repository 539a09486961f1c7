"""Training of the matcher, with and without labels."""
