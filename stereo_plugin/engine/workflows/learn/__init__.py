"""The `learn` job: sample tiles, learn from them in rounds, and write the models."""

from .workflow import run

__all__ = ["run"]
