"""What the rounds came to, in plain words."""

from collections.abc import Sequence
from pathlib import Path

from ...protocol.jobs.learn import Learn
from ...protocol.messages import Message
from .course import Round


def verdict(job: Learn, rounds: Sequence[Round]) -> Message:
    improved, name = any(each.helped for each in rounds), Path(job.output).name
    if job.model == "scratch" and improved:
        return Message("Learned {file} from random weights.", file=name)
    if job.model == "scratch":
        return Message("{file} is not yet better than random weights. Learn for longer.", file=name)
    if improved:
        return Message("Better: use {file} for this imagery.", file=name)
    return Message(
        "Keep the present model: learning did not improve it. {file} holds its weights unchanged.",
        file=name,
    )


def account(number: int, done: Round) -> Message:
    return Message(
        "Round {number}: on held-out tiles, confirmed matches went from {confirmed_before:.1f}% to "
        "{confirmed:.1f}% and doubtful ones from {doubtful_before:.1f}% to {doubtful:.1f}%. {fate}",
        number=number,
        confirmed_before=done.before.confirmed,
        confirmed=done.after.confirmed,
        doubtful_before=done.before.doubtful,
        doubtful=done.after.doubtful,
        fate=Message("It helped.") if done.helped else Message("It did not help, and is dropped."),
    )
