"""Rules in words.

The shortest way to lay a rule out for reading.

A union of two playlists is a tangle as a CNF, and plain as "either this, or that".
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pcquery.errors import InputError
from pcquery.rules.conditions import Clause, Condition
from pcquery.rules.expressions.base import is_choice, phrase
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import complement

_MAX_ALTERNATIVES = 4
_MAX_OUTLINED = 400  # conditions; a longer rule is printed as it stands
_OUTLINE_BUDGET = 40  # clauses, on the way to the alternatives


@dataclass(frozen=True)
class Either:
    """Holds when every part of one alternative does."""

    alternatives: tuple[tuple["Part", ...], ...]


Part = Clause | Either


def outline(rule: Rule) -> tuple[Part, ...]:
    """Parts that all hold exactly when the rule does."""
    if rule.size > _MAX_OUTLINED:
        return rule.clauses
    return min(_unions(rule), _exception(rule) or rule.clauses, key=_size)


def _unions(rule: Rule) -> tuple[Part, ...]:
    """Each group of linked clauses as a union, where that is shorter."""
    placed: dict[int, tuple[Part, ...]] = {}
    for numbers in _linked(rule.clauses):
        group = rule.having(tuple(rule.clauses[number] for number in numbers))
        union = _union(group)
        if union and _size(union) < group.size:
            placed[numbers[0]] = union
        else:
            placed.update({number: (rule.clauses[number],) for number in numbers})
    return tuple(part for number in sorted(placed) for part in placed[number])


def _size(parts: tuple[Part, ...]) -> int:
    return sum(sum(map(_size, p.alternatives)) if isinstance(p, Either) else len(p) for p in parts)


def _linked(clauses: tuple[Clause, ...]) -> list[list[int]]:
    """The numbers of the clauses, in groups that share no feature with each other."""
    groups: list[tuple[set[str], list[int]]] = []
    for number, clause in enumerate(clauses):
        names, numbers = {condition.feature for condition in clause}, [number]
        for group in [group for group in groups if group[0] & names]:
            groups.remove(group)
            names, numbers = names | group[0], numbers + group[1]
        groups.append((names, sorted(numbers)))
    return [numbers for _, numbers in groups]


def _union(rule: Rule) -> tuple[Part, ...]:
    """A few conjunctions, after what they have in common. Each negates a clause of the complement."""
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


def _exception(rule: Rule) -> tuple[Part, ...]:
    """A condition that every choice repeats, said once: rows added by key come out this way."""
    choices = [clause for clause in rule.clauses if len(clause) > 1]
    shared = [c for c in choices[0] if all(c in clause for clause in choices)] if len(choices) > 1 else []
    if not shared:
        return ()
    rest = rule.having(tuple(tuple(c for c in clause if c not in shared) for clause in choices))
    required = tuple(clause for clause in rule.clauses if len(clause) < 2)
    return (*required, Either((_unions(rest), (tuple(shared),))))


OPEN = "[open]"


def describe(rule: Rule) -> str:
    """The whole rule, a line a clause or alternative."""
    if not rule.clauses:
        return "every row"
    return "\n".join(_all_of(rule, outline(rule)))


def hang(line: str) -> int:
    """How far to indent the rest of a line of `describe` that has to be wrapped."""
    return len(line) - len(line.lstrip().removeprefix("and ")) + 2


def legend(rule: Rule) -> list[str]:
    """What a reader needs to know along with the rule."""
    notes = ["A missing value passes only where the rule says so."] if rule.size else []
    if any(is_open(rule, condition) for condition in rule.conditions()):
        notes.append(f"{OPEN} marks a condition that lets in values never seen before.")
    return [*notes, *dict.fromkeys(each.expression.note for each in rule.features if each.expression.note)]


def is_open(rule: Rule, condition: Condition) -> bool:
    return condition.is_open and not rule.feature(condition.feature).expression.domain


def describe_clause(rule: Rule, clause: Clause) -> str:
    return " or ".join(describe_condition(rule, condition) for condition in clause) or "no row"


def describe_condition(rule: Rule, condition: Condition) -> str:
    """One condition on a feature of the rule."""
    feature = rule.feature(condition.feature)
    words = phrase(feature.expression, condition, _feature_words(rule, feature))
    return words + f" {OPEN}" * is_open(rule, condition)


def _feature_words(rule: Rule, feature: Feature) -> str:
    """A feature's wording, or its full name where another feature of the rule would read the same."""
    expression = feature.expression
    shared = sum(other.expression.wording == expression.wording for other in rule.features) > 1
    return expression.argument if shared else expression.wording


def _all_of(rule: Rule, parts: Sequence[Part]) -> Iterator[str]:
    for number, part in enumerate(parts):
        lines = (
            list(_either(rule, part))
            if isinstance(part, Either)
            else [_bracketed(rule, part, len(parts) > 1)]
        )
        yield from _hanging("and " if number else "    " * (len(parts) > 1), lines)


def _either(rule: Rule, part: Either) -> Iterator[str]:
    for number, parts in enumerate(part.alternatives):
        yield "or" if number else "either"
        yield from _hanging("    " if len(parts) > 1 else "        ", list(_all_of(rule, parts)))


def _bracketed(rule: Rule, clause: Clause, among_others: bool) -> str:
    has_or = len(clause) > 1 or any(is_choice(rule.feature(each.feature).expression, each) for each in clause)
    return f"({describe_clause(rule, clause)})" if among_others and has_or else describe_clause(rule, clause)


def _hanging(lead: str, lines: Sequence[str]) -> Iterator[str]:
    return ((" " * len(lead) if number else lead) + line for number, line in enumerate(lines))
