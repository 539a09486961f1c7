"""How to read a reference."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReferenceOptions:
    """The job options of the same names."""

    reference_crs: str | None
    reference_z_unit: str
    returns: str
    classes: str | None
    ignore_classes: str
    keep_withheld: bool
