"""From matches to one surface: gridding, fusion and filling."""
