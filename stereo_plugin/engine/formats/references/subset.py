"""The filter of a QGIS point-cloud layer, such as `Classification IN (2, 6) AND Z < 300`."""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from laspy import ScaleAwarePointRecord

from ....protocol.messages import UserError

_KEYWORDS = {
    "and": "and",
    "or": "or",
    "not": "not",
    "in": "in",
    "true": "1",
    "false": "0",
    "=": "==",
    "<>": "!=",
    "^": "**",
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Not: np.logical_not,
    ast.USub: operator.neg,
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.fmod,
    ast.Pow: np.power,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.In: np.isin,
    ast.NotIn: lambda values, listed: ~np.isin(values, listed),
}
_DEGREES_PER_SCAN_STEP = 0.006  # of point formats 6 to 10


def matches(subset: str, record: ScaleAwarePointRecord, path: str) -> np.ndarray:
    """Which points pass the filter. Python parses it; nothing in it is executed."""
    words = re.sub(
        r"[A-Za-z_]\w*|[<>!=]+|\^",
        lambda word: _KEYWORDS.get(word[0].lower(), word[0]),
        " ".join(subset.replace('"', " ").split()),
    )
    try:
        with np.errstate(all="ignore"):
            passed = _value(ast.parse(words, mode="eval").body, record)
        return np.broadcast_to(passed, len(record)).astype(bool)
    except (SyntaxError, KeyError, ValueError, TypeError, OverflowError, RecursionError):
        raise UserError(
            "bad_filter",
            "Cannot apply the filter '{subset}' to {path}. Compare attributes that the file has "
            "with numbers, as in Classification != 9 AND Z < 300.",
            subset=subset,
            path=path,
        ) from None


def _value(node: ast.expr, record: ScaleAwarePointRecord) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            return _attribute(name, record)
        case ast.Tuple(elts=items):
            return [_value(item, record) for item in items]
        case ast.UnaryOp(op=op, operand=operand):
            return _OPERATORS[type(op)](_value(operand, record))
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_value(left, record), _value(right, record))
        case ast.BoolOp(op=op, values=terms):
            return reduce(_OPERATORS[type(op)], (_value(term, record) for term in terms))
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            return _OPERATORS[type(op)](_value(left, record), _value(right, record))
    raise SyntaxError


def _attribute(name: str, record: ScaleAwarePointRecord) -> np.ndarray:
    """QGIS writes ReturnNumber for laspy's return_number, and means X, Y and Z as scaled."""
    known = {each.replace("_", "").lower(): each for each in record.point_format.dimension_names}
    known |= {"x": "x", "y": "y", "z": "z", "infrared": "nir"}
    key = name.replace("_", "").lower()
    if key == "scananglerank" and "scanangle" in known:
        return record["scan_angle"] * _DEGREES_PER_SCAN_STEP
    return np.asarray(record[known[key]], dtype=float)
