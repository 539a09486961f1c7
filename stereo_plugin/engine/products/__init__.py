"""What is made from a DSM for delivery."""
