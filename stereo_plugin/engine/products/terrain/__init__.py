"""Bare earth from a DSM."""
