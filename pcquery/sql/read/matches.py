"""Read the tests of a text that analysts type, such as ``ILIKE '%arriv%'`` and ``lower(x) = 'a'``."""

import re
from typing import NamedTuple

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.rules.expressions.matches import literally
from pcquery.rules.patterns import lowered
from pcquery.sql.nodes import Node
from pcquery.sql.read.comparisons import read_constant
from pcquery.sql.read.trees import excerpt

_PLACES: dict[type, str] = {exp.Contains: "%{}%", exp.StartsWith: "{}%", exp.EndsWith: "%{}"}


class TypedMatch(NamedTuple):
    text: Node  # what is tested, without any `lower` around it
    patterns: list[str]  # The test asks for one of these, in the form that `TextMatch` takes.
    any_case: bool
    is_negated: bool


def typed_match(node: Node) -> TypedMatch | None:
    """Take a test apart, or return None if it is no such test."""
    escape = ""
    if isinstance(node, exp.Escape):
        node, escape = node.this, node.expression.name
    is_like, is_equality = isinstance(node, exp.Like | exp.ILike), isinstance(node, exp.EQ | exp.NEQ | exp.In)
    if not (is_like or is_equality or type(node) in _PLACES):
        return None
    text, others = node.this.unnest(), node.expressions or [node.args.get("expression")]
    if isinstance(node, exp.EQ | exp.NEQ) and not text.find(exp.Column):
        text, others = node.expression.unnest(), [text]
    is_cased = isinstance(text, exp.Lower | exp.Upper)
    if (is_equality and not is_cased) or any(other is None or other.find(exp.Column) for other in others):
        return None
    constants = [_text_of(other) for other in others]
    if is_cased and not isinstance(node, exp.ILike):
        case, in_case = ("lower", str.lower) if isinstance(text, exp.Lower) else ("upper", str.upper)
        if any(constant != in_case(constant) for constant in constants):
            raise InputError(f"No text can pass {excerpt(node)}; write its constants in {case} case.")
    patterns = [
        _like_pattern(constant, escape)
        if is_like
        else _PLACES.get(type(node), "{}").format(literally(constant))
        for constant in constants
    ]
    any_case = is_cased or isinstance(node, exp.ILike)
    return TypedMatch(
        text.this.unnest() if is_cased else text,
        list(map(lowered, patterns)) if any_case else patterns,
        any_case,
        is_negated=isinstance(node, exp.NEQ) or bool(node.args.get("negate")),
    )


def _text_of(node: Node) -> str:
    if isinstance(node := node.unnest(), exp.Lower | exp.Upper):
        return (str.lower if isinstance(node, exp.Lower) else str.upper)(_text_of(node.this))
    if not isinstance(constant := read_constant(node), str):
        raise InputError(f"A text cannot be compared with {excerpt(node)}; put that in single quotes.")
    return constant


def _like_pattern(typed: str, escape: str) -> str:
    """Respell a pattern that has this escape character, or none."""
    tokens = re.findall(f"(?s){re.escape(escape)}.|." if escape else "(?s).", typed)
    return "".join(token if token in ("%", "_") else literally(token[-1]) for token in tokens)
