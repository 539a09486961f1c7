"""The matcher's innermost loops: a torch back end, and faster ones that must agree with it."""
