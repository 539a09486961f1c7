"""The matcher's innermost loops: one torch form, and faster forms that must agree with it."""
