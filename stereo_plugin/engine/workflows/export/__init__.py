"""A DSM in the form that a client asks for."""

from .writing import run

__all__ = ["run"]
