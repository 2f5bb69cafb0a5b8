"""Put a rule into words, in the shortest layout that means the same.

A union of two playlists is a tangle as a CNF, and plain as "either this, or that". So `outline` looks for
such alternatives, and `describe` prints them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from textwrap import indent

from pcquery.errors import InputError
from pcquery.rules.conditions import Clause, Condition
from pcquery.rules.expressions.base import is_choice, phrase
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import complement

_MAX_ALTERNATIVES = 4
_MAX_OUTLINED = 400  # conditions; a longer rule is printed as it stands
_OUTLINE_BUDGET = 40  # clauses, on the way to the alternatives

OPEN = "[open]"


@dataclass(frozen=True)
class Either:
    """This holds when every part of one alternative does."""

    alternatives: tuple[tuple["Part", ...], ...]


Part = Clause | Either


def outline(rule: Rule) -> tuple[Part, ...]:
    """Lay a rule out as parts that all hold exactly when the rule does."""
    if rule.size > _MAX_OUTLINED:
        return rule.clauses
    return min(_as_unions(rule), _with_exception(rule) or rule.clauses, key=_size)


def _as_unions(rule: Rule) -> tuple[Part, ...]:
    """Rewrite each group of clauses that share features as a union, where that is shorter."""
    placed: dict[int, tuple[Part, ...]] = {}
    for numbers in _clause_groups(rule.clauses):
        group = rule.having(tuple(rule.clauses[number] for number in numbers))
        union = _as_union(group)
        if union and _size(union) < group.size:
            placed[numbers[0]] = union
        else:
            placed.update({number: (rule.clauses[number],) for number in numbers})
    return tuple(part for number in sorted(placed) for part in placed[number])


def _size(parts: tuple[Part, ...]) -> int:
    return sum(
        sum(map(_size, part.alternatives)) if isinstance(part, Either) else len(part) for part in parts
    )


def _clause_groups(clauses: tuple[Clause, ...]) -> list[list[int]]:
    """Group the numbers of the clauses, so that no two groups share a feature."""
    groups: list[tuple[set[str], list[int]]] = []
    for number, clause in enumerate(clauses):
        names, numbers = {condition.feature for condition in clause}, [number]
        for group in [group for group in groups if group[0] & names]:
            groups.remove(group)
            names, numbers = names | group[0], numbers + group[1]
        groups.append((names, sorted(numbers)))
    return [numbers for _, numbers in groups]


def _as_union(rule: Rule) -> tuple[Part, ...]:
    """Rewrite a rule as what its alternatives have in common, and then the alternatives.

    Each alternative negates one clause of the rule's complement. Return nothing if there are too many.
    """
    if len(rule.clauses) < 2 or rule.size == len(rule.clauses):
        return ()
    try:
        terms = [[c.negated() for c in clause] for clause in complement(rule, _OUTLINE_BUDGET).clauses]
    except InputError:
        return ()
    if not 2 <= len(terms) <= _MAX_ALTERNATIVES:
        return ()
    order = list(dict.fromkeys(condition.feature for condition in rule.conditions()))
    terms = [sorted(term, key=lambda condition: order.index(condition.feature)) for term in terms]
    common = [condition for condition in terms[0] if all(condition in term for term in terms)]
    alternatives = tuple(tuple((c,) for c in term if c not in common) for term in terms)
    return (*((condition,) for condition in common), Either(alternatives)) if all(alternatives) else ()


def _with_exception(rule: Rule) -> tuple[Part, ...]:
    """Pull out a condition that every choice repeats, as happens when rows are added by key."""
    choices = [clause for clause in rule.clauses if len(clause) > 1]
    shared = [c for c in choices[0] if all(c in clause for clause in choices)] if len(choices) > 1 else []
    if not shared:
        return ()
    rest = rule.having(tuple(tuple(c for c in clause if c not in shared) for clause in choices))
    required = tuple(clause for clause in rule.clauses if len(clause) < 2)
    return (*required, Either((_as_unions(rest), (tuple(shared),))))


def describe(rule: Rule) -> str:
    """Put the whole rule into words, with a line for each clause or alternative."""
    if not rule.clauses:
        return "every row"
    return "\n".join(_all_of(rule, outline(rule)))


def on_one_line(rule: Rule) -> str:
    """Put a short rule into words on one line, clause by clause."""
    return " and ".join(_bracketed(rule, clause, len(rule.clauses) > 1) for clause in rule.clauses)


def hang(line: str) -> int:
    """Return how far to indent the rest of a line of `describe` that has to be wrapped."""
    return len(line) - len(line.lstrip().removeprefix("and ")) + 2


def difference(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Yield each line of two rules with its mark. To move, or to gain an "and", is no change."""
    old, new = (indent(text, "" if "\n" in text else "    ").splitlines() for text in (before, after))
    bare = [[line.strip().removeprefix("and ").strip("()") for line in lines] for lines in (old, new)]
    for kind, start, stop, first, last in SequenceMatcher(None, bare[0], bare[1], False).get_opcodes():
        yield from (("-", line) for line in old[start:stop] if kind != "equal")
        yield from ((" " if kind == "equal" else "+", line) for line in new[first:last])


def legend(rule: Rule) -> list[str]:
    """List what a reader needs to know along with the rule."""
    notes = ["A missing value passes only where the rule says so."] if rule.size else []
    if any(is_open(rule, condition) for condition in rule.conditions()):
        notes.append(f"{OPEN} marks a condition that lets in values never seen before.")
    of_features = (note for feature in rule.features for note in feature.expression.notes)
    return [*notes, *dict.fromkeys(filter(None, of_features))]


def is_open(rule: Rule, condition: Condition) -> bool:
    return condition.is_open and not rule.feature(condition.feature).expression.domain


def describe_clause(rule: Rule, clause: Clause) -> str:
    return " or ".join(describe_condition(rule, condition) for condition in clause) or "no row"


def describe_condition(rule: Rule, condition: Condition) -> str:
    """Put one condition on a feature of the rule into words."""
    feature = rule.feature(condition.feature)
    words = phrase(feature.expression, condition, _feature_words(rule, feature))
    return f"{words} {OPEN}" if is_open(rule, condition) else words


def _feature_words(rule: Rule, feature: Feature) -> str:
    """Return a feature's wording, or its full name if another feature of the rule would read the same."""
    expression = feature.expression
    shared = sum(other.expression.wording == expression.wording for other in rule.features) > 1
    return expression.argument if shared else expression.wording


def _all_of(rule: Rule, parts: Sequence[Part]) -> Iterator[str]:
    has_several = len(parts) > 1
    lead = "    " if has_several else ""
    for part in parts:
        lines = (
            list(_either(rule, part)) if isinstance(part, Either) else [_bracketed(rule, part, has_several)]
        )
        yield from _hanging(lead, lines)
        lead = "and "


def _either(rule: Rule, part: Either) -> Iterator[str]:
    for number, parts in enumerate(part.alternatives):
        yield "or" if number else "either"
        yield from _hanging("    " if len(parts) > 1 else "        ", list(_all_of(rule, parts)))


def _bracketed(rule: Rule, clause: Clause, among_others: bool) -> str:
    has_or = len(clause) > 1 or any(
        is_choice(rule.feature(condition.feature).expression, condition) for condition in clause
    )
    return f"({describe_clause(rule, clause)})" if among_others and has_or else describe_clause(rule, clause)


def _hanging(lead: str, lines: Sequence[str]) -> Iterator[str]:
    return ((" " * len(lead) if number else lead) + line for number, line in enumerate(lines))
