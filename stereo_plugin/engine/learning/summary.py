"""The learning summary in plain words, and each round's entry in the record."""

from collections.abc import Sequence
from typing import Any

from ...protocol.messages import Message
from .self_training import RoundResult
from .validation import TOLERANCE

_WITNESSES = {
    "pair": Message("a slower and more careful match"),
    "block": Message("the surface from the other pairs"),
    "reference": Message("the reference"),
}


def summary(rounds: Sequence[RoundResult], name: str, from_scratch: bool) -> Message:
    """Whether to use the model file `name`."""
    improved = any(each.accepted for each in rounds)
    if from_scratch and improved:
        return Message("Learned {file} from random weights.", file=name)
    if from_scratch:
        return Message("{file} is not yet better than random weights. Learn for longer.", file=name)
    if improved:
        return Message("Better: use {file} for this imagery.", file=name)
    return Message(
        "Keep the present model: learning did not improve it. {file} holds its weights unchanged.",
        file=name,
    )


def round_entry(done: RoundResult) -> dict[str, Any]:
    metrics = {"before": done.before._asdict(), "after": done.after._asdict()}
    return {"accepted": done.accepted, "steps": done.steps, **metrics}


def round_summary(number: int, done: RoundResult, teacher: str) -> Message:
    return Message(
        "Round {number}: one pair measures {kept:.1f}% of the held-out ground, against "
        "{kept_before:.1f}% before. {confirmed:.1f}% of it agrees with {witness} within "
        "{tolerance:g} px, against {confirmed_before:.1f}%. The scatter (NMAD) is {nmad:.2f} px, "
        "against {nmad_before:.2f}. {fate}",
        number=number,
        kept=done.after.kept,
        kept_before=done.before.kept,
        confirmed=done.after.confirmed,
        confirmed_before=done.before.confirmed,
        witness=_WITNESSES[teacher],
        tolerance=TOLERANCE,
        nmad=done.after.nmad,
        nmad_before=done.before.nmad,
        fate=_fate(done),
    )


def _fate(done: RoundResult) -> Message:
    if done.accepted:
        return Message("It helped.")
    if done.after.beats(done.before):
        return Message(
            "It fills hardly any holes, which is all that a lone pair can prove, and is dropped."
        )
    if done.after.confirmed > done.before.confirmed:
        return Message("It measures more, but less reliably, and is dropped.")
    return Message("It did not help, and is dropped.")
