"""Finds or installs the engine's Python, and runs a job in it as a child process."""
