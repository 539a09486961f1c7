"""The block: images with their sensors, their footprints and their stereo pairs."""
