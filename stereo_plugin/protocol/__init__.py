"""What QGIS and the engine say to each other. Standard library only."""
