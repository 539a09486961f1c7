"""The dock: one module per panel, and the parts that the panels share."""
