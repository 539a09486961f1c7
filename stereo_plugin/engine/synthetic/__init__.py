"""Generated scenes with exact truth, for training, tests and the demo.

Nothing here uses the engine's own geometry, so that it can serve as truth for it.
"""
