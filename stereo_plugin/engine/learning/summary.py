"""The learning summary in plain words, and each round's entry in the record."""

from collections.abc import Sequence
from typing import Any

from ...protocol.messages import Message
from .self_training import RoundResult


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


def round_summary(number: int, done: RoundResult) -> Message:
    return Message(
        "Round {number}: on held-out tiles, confirmed matches went from {confirmed_before:.1f}% to "
        "{confirmed:.1f}% and doubtful ones from {doubtful_before:.1f}% to {doubtful:.1f}%. {fate}",
        number=number,
        confirmed_before=done.before.confirmed,
        confirmed=done.after.confirmed,
        doubtful_before=done.before.doubtful,
        doubtful=done.after.doubtful,
        fate=Message("It helped.")
        if done.accepted
        else Message("It did not help, and is dropped."),
    )
