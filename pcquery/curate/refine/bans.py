"""Turning the values and tags that a person never wants into clauses, and checking that those still hold."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pcquery.concept.concept import Concept
from pcquery.curate.bound import BoundConcept
from pcquery.curate.refine.values import named_values
from pcquery.data.respelling import Respeller
from pcquery.data.source import Source
from pcquery.notices import operation, warn
from pcquery.rules.columns import Value
from pcquery.rules.expressions.linked import Summary
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import failing, simplify
from pcquery.rules.text import counted, folded, listed, literal
from pcquery.rules.wording import describe


def with_bans(bound: BoundConcept, never: Mapping[str, Sequence[Any]]) -> Rule:
    """Return the concept's bans together with these new ones, in every spelling that the table holds."""
    bans = named_values(bound, never).with_conditions(lambda has: has.negated())
    kept, banned_anew = Rule(), {folded(str(value)) for value in _values_in(bans)}
    for ban, completed in _each_completed(bound.source, bound.concept.origin.bans):
        if completed is None and {folded(str(value)) for value in _values_in(ban)} <= banned_anew:
            warn(f"The ban {describe(ban)} reads what is gone, so the new ban takes its place.")
        else:
            kept &= completed or ban
    return simplify(kept & bans)


def ban_faults(source: Source, concept: Concept) -> Iterator[str]:
    """Yield a sentence for each ban that no longer keeps its rows out of the concept's."""
    for ban, completed in _each_completed(source, concept.origin.bans):
        if completed is None:
            yield (
                f"The ban {describe(ban)} has no effect, as what it reads is gone or retyped; "
                "restore that, or ban the value where it is now."
            )
        elif completed.clauses != ban.clauses:
            [clause] = completed.clauses
            if count := source.within(concept.rule & ban & completed.having(failing(clause))).count():
                new = sorted(map(literal, _values_in(completed) - _values_in(ban)))
                yield (
                    f"The rule lets in {counted(count, 'row')} with a banned value in a new spelling "
                    f"({listed(new, 5)}); {operation('refine', relearn=True)} bans that too."
                )


def _each_completed(source: Source, bans: Rule) -> Iterator[tuple[Rule, Rule | None]]:
    """Yield each ban, and the same with all its spellings, or else None if it does not fit the table."""
    respeller = Respeller(source)
    for clause in bans.clauses:
        ban = bans.having((clause,))
        yield ban, respeller.completed(ban) if source.fits(ban) else None


def _values_in(ban: Rule) -> set[Value]:
    """Return the banned values. A number or a date in linked rows stands in a summary's filter."""
    found: set[Value] = set()
    for condition in ban.conditions():
        expression = ban.feature(condition.feature).expression
        tests = [test.condition for test in expression.where] if isinstance(expression, Summary) else []
        found.update(value for test in tests or [condition] for value in test.constants)
    return found
