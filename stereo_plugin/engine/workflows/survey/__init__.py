"""A survey from its files to its pairs and tiles. Planning and checking need no torch."""
