"""A concept whose rule a person has rewritten, in its document or as SQL."""

import hashlib
import json
from dataclasses import replace
from typing import Any, TypeVar

from pcquery.concept.corrections import can_name, corrected, honoured
from pcquery.concept.records import ConceptData, Corrections, Report
from pcquery.rules.rule import Rule

AnyConcept = TypeVar("AnyConcept", bound=ConceptData)


def checksum(clauses: Any) -> str:
    """Of a rule's clauses as JSON values. It takes 100 for 100.0, as editors of JSON do."""
    text = json.dumps(json.loads(json.dumps(clauses), parse_int=float), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def edited(concept: AnyConcept, rule: Rule) -> AnyConcept:
    """With another rule, of which nothing has been measured. Later corrections start from that rule."""
    origin = concept.origin
    corrections = honoured(rule, origin.corrections)
    origin = replace(
        origin,
        uncorrected=None if corrections == Corrections() else rule,
        corrections=corrections,
        edited=bool(origin.examples.values),
    )
    ranking = replace(concept.ranking, least_score=None)
    return replace(concept, rule=rule, report=Report(), origin=origin, ranking=ranking)


def with_edits_noticed(concept: AnyConcept) -> AnyConcept:
    """Release 0.1 wrote neither a checksum nor the table's columns, so an edit shows as a contradiction."""
    return (
        edited(concept, concept.rule)
        if not concept.origin.columns and _contradicts_itself(concept)
        else concept
    )


def _contradicts_itself(concept: ConceptData) -> bool:
    """The corrections lead to the rule. The default method lists the rule that it chose among the others."""
    origin, others = concept.origin, concept.report.alternatives
    if origin.uncorrected is not None:
        named = {*origin.corrections.added.columns, *origin.corrections.removed.columns}
        keys = [each for each in concept.rule.features if each.name in named]
        if not all(
            can_name(concept.rule, rows) for rows in (origin.corrections.added, origin.corrections.removed)
        ):
            return True
        if corrected(origin.uncorrected, origin.corrections, keys).clauses != concept.rule.clauses:
            return True
    if not others or origin.negatives.values or origin.options is None or origin.options.method != "contrast":
        return False
    learned = origin.uncorrected or concept.rule
    return bool(learned.clauses) and all(other.rule.clauses != learned.clauses for other in others)
