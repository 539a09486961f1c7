"""The `stereo-dsm` command, derived from the jobs' declarations."""

import argparse
import glob
import io
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import MISSING
from typing import Any

from tqdm import tqdm

from ..protocol.events import DeviceUsed, Event, Failure, Note, Progress, plain
from ..protocol.jobs import JOBS
from ..protocol.messages import UserError
from ..protocol.options import Job, Kind, Option
from .dispatch import carry_out

_INPUT_FILES = (Kind.RASTER, Kind.REFERENCE, Kind.CAMERAS, Kind.POLYGONS, Kind.FILE, Kind.FOLDER)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # Windows redirects in a code page that lacks signs
        sys.stdout.reconfigure(errors="backslashreplace")
    values = vars(_parser().parse_args(arguments))
    kind, as_json = JOBS[values.pop("command")], values.pop("json")
    console = _Console()
    try:
        outcome = carry_out(kind, values | _expanded_patterns(kind, values), console.show)
    except UserError as error:
        outcome = Failure(error.code, error.message)
    console.end_bar()
    if isinstance(outcome, Failure):
        print("stereo-dsm:", *str(outcome.message).splitlines(), file=sys.stderr)
        return 1
    if as_json:
        print(json.dumps(outcome.values, indent=2, default=plain))
    else:
        print(*outcome.summary, sep="\n")
    return 0


def _expanded_patterns(kind: type[Job], values: dict[str, Any]) -> dict[str, list[str]]:
    """The lists of files among `values`, with `*` and `?` expanded. No Windows shell does that."""
    return {
        name: [file for source in values[name] for file in _matches(source)]
        for name, declared, _ in kind.options()
        if name in values and declared.many and declared.kind in _INPUT_FILES and not declared.parts
    }


def _matches(source: str) -> list[str]:
    pattern, bar, settings = source.partition("|")
    is_remote = pattern.startswith("/vsi") or "://" in pattern
    if is_remote or not {"*", "?"} & set(pattern) or os.path.lexists(pattern):
        return [source]
    # Brackets are ordinary in the names of folders.
    files = sorted(glob.glob(pattern.replace("[", "[[]")))  # noqa: PTH207
    if not files:
        raise UserError(
            "missing_file", "No file matches {pattern}. Check the path.", pattern=pattern
        )
    return [file + bar + settings for file in files]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="stereo-dsm", description="Surface models from overlapping aerial images."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for job in JOBS.values():
        command = commands.add_parser(
            job.command,
            help=job.title,
            description=job.description,
            argument_default=argparse.SUPPRESS,
        )
        for name, declared, default in job.options():
            _add_option(command, name, declared, default)
        command.add_argument(
            "--json", action="store_true", default=False, help="Print the result as JSON."
        )
    return parser


def _add_option(parser: argparse.ArgumentParser, name: str, declared: Option, default: Any) -> None:
    has_default = declared.kind is not Kind.FLAG and default not in (MISSING, None, ())
    text = f"{declared.help} Default: {default}." if has_default else declared.help
    settings: dict[str, Any] = {"help": text.replace("%", "%%")}
    if declared.kind is Kind.FLAG:
        settings["action"] = argparse.BooleanOptionalAction if default else "store_true"
    elif declared.kind is Kind.CHOICE:
        settings["choices"] = declared.choices
    else:
        settings["type"] = {Kind.INTEGER: int, Kind.NUMBER: float}.get(declared.kind, str)
        settings["metavar"] = declared.parts or name.upper()

    if declared.positional:
        if declared.many:
            settings["nargs"] = "+" if default is MISSING else "*"
        parser.add_argument(name, **settings)
        return
    if declared.parts:
        settings["nargs"] = len(declared.parts)
    if declared.many:
        settings["action"] = "append"
    flags = filter(None, [declared.short, "--" + name.replace("_", "-")])
    parser.add_argument(*flags, required=default is MISSING, **settings)


class _Console:
    """Shows events on standard error, with one progress bar per stage."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None

    def show(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._advance(event)
        elif isinstance(event, Note):
            self._say(("Warning: " if event.warning else "") + str(event.message))
        elif isinstance(event, DeviceUsed):
            self._say(f"Device: {event.device}, {event.kernels} kernels")

    def end_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _say(self, line: str) -> None:
        self.end_bar()
        print(line, file=sys.stderr)

    def _advance(self, progress: Progress) -> None:
        share = min(progress.done / (progress.total or 1), 1)
        if self._bar is None or self._bar.desc != str(progress.stage):
            self.end_bar()
            layout = "{l_bar}{bar}| {elapsed}<{remaining}"
            self._bar = tqdm(
                desc=str(progress.stage), total=1, initial=share, bar_format=layout, delay=1
            )
        self._bar.update(share - self._bar.n)
