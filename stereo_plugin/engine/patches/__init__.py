"""Sample patches of a block, reconstructed or taken from a reference, for a model to learn from."""
