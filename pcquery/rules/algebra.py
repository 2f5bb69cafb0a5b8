"""New rules from old ones."""

from pcquery.errors import InputError
from pcquery.rules.conditions import Clause, Condition, NoneOf, OneOf
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify

CLAUSE_BUDGET = 1000  # an OR multiplies clauses, so it is refused past this many


def failing(clause: Clause) -> tuple[Clause, ...]:
    """The clauses that hold exactly where this one does not."""
    return tuple((condition.negated(),) for condition in clause)


def either(first: Rule, second: Rule, budget: int = CLAUSE_BUDGET) -> Rule:
    """The rows of one rule or the other, simplified. It may take `budget` clauses to get there."""
    if len(first.clauses) * len(second.clauses) > budget:
        raise InputError(f"That rule needs more than {budget:,} clauses; write it with fewer ORs of ANDs.")
    return simplify((first & second).having(tuple(a + b for a in first.clauses for b in second.clauses)))


def complement(rule: Rule, budget: int = CLAUSE_BUDGET) -> Rule:
    """The rows that a rule refuses."""
    refused = Rule(((),))
    for clause in rule.clauses:
        refused = either(refused, rule.having(failing(clause)), budget)
    return refused


def close(rule: Rule) -> Rule:
    """Spell out each "is not" on a learned category as the values seen, which keeps new ones out."""

    def closed(condition: Condition) -> Condition:
        feature = rule.feature(condition.feature)
        if not (isinstance(condition, NoneOf) and feature.role == "category" and feature.values):
            return condition
        return OneOf(feature.name, tuple(sorted({*feature.values} - {*condition.values})), condition.missing)

    return simplify(rule.having(tuple(tuple(map(closed, clause)) for clause in rule.clauses)))
