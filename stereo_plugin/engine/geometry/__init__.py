"""Cameras, rectification and triangulation, in the terms of docs/conventions.md."""
