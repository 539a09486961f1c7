"""Checking the engine's installation."""

from dataclasses import dataclass

from ..options import Job


@dataclass(frozen=True)
class Doctor(Job):
    command = "doctor"
    title = "Check the engine"
    description = "Lists the engine's libraries and devices, and matches a small pair on each."
