"""The colour of each scored surface, the same in the dock and in the report."""

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def score_colour(index: int) -> str:
    """The colour of the row at `index` of an evaluation's `scores`, as #rrggbb."""
    return _PALETTE[index % len(_PALETTE)]
