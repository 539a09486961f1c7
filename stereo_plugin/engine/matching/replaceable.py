"""Steps of the networks that a back end may do in its own way while it matches.

The marked function is the definition, and the only form that has gradients.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
Replacements = Mapping[Callable, Callable]

_in_force: ContextVar[Replacements] = ContextVar("replacements")


def replaceable(definition: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @wraps(definition)
    def step(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        return _in_force.get({}).get(step, definition)(*arguments, **options)

    return step


@contextmanager
def replaced(replacements: Replacements) -> Iterator[None]:
    token = _in_force.set(replacements)
    try:
        yield
    finally:
        _in_force.reset(token)
