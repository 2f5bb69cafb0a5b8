"""Test whether a text is JSON on PostgreSQL, where a cast fails on any other, and `IS JSON` needs version 16.

No regular expression can match brackets, so the text is reduced in steps. Each string becomes `""`, and then
each value that is no key becomes 0. After that, each array or object of nothing but zeros becomes 0 too, once
for each level of nesting. A text is JSON if a single 0 is left.
"""

from sqlglot import exp

from pcquery.rules.expressions.cells import MAX_JSON_DEPTH
from pcquery.sql.nodes import Node, all_of, call, compare, grouped, number, select, spaced, string, word

_SPACE, _HEX = r"[ \t\n\r]*", "[0-9a-fA-F]"
# A character's code must not be half of a surrogate pair, unless the other half follows.
_CODE = rf"u(?![dD][89a-fA-F]){_HEX}{{4}}|u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
_STRING = rf'"(?:[^"\\\x01-\x1f]|\\(?:["\\/bfnrt]|{_CODE}))*"'
_NUMBER = "-?(?:0|[1-9][0-9]*)(?:[.][0-9]+)?(?:[eE][-+]?[0-9]+)?"
_VALUE = rf'{_SPACE}(?:""(?!\s*:)|{_NUMBER}|true|false|null){_SPACE}'
_ENTRY = f'{_SPACE}""{_SPACE}:0'
_INNERMOST = rf"{_SPACE}(?:\[(?:0(?:,0)*|{_SPACE})\]|\{{(?:{_ENTRY}(?:,{_ENTRY})*|{_SPACE})\}}){_SPACE}"


def is_json(text: Node, bracket: str) -> Node:
    """Test that a text is the kind of JSON value that starts with this bracket."""
    rest, depth, steps = word("rest"), word("depth"), word("pcquery_json")
    first = select([_replace(_replace(text, _STRING, '""'), _VALUE, "0"), number(0)])
    goes_on = all_of([compare(depth, "<", number(MAX_JSON_DEPTH)), _matches(rest, _INNERMOST)])
    following = select([_replace(rest, _INNERMOST, "0"), spaced(depth, "+ 1")], steps, goes_on)
    reducing = spaced(call(steps.name, rest, depth), "AS", grouped(first, "UNION ALL", following))
    is_reduced = select([number(1)], steps, compare(rest, "=", string("0")))
    return all_of(
        [
            _matches(text, f"^{_SPACE}[{bracket}]"),
            exp.Exists(this=spaced("WITH RECURSIVE", reducing, is_reduced)),
        ]
    )


def _matches(text: Node, pattern: str) -> Node:
    return spaced(text, "~", string(pattern))


def _replace(text: Node, pattern: str, new: str) -> Node:
    return call("regexp_replace", text, string(pattern), string(new), string("g"))
