"""Which rows to put to a person, and what to show of them."""

import numpy as np
import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.concept.labels import Labels
from pcquery.curate.bound import BoundConcept
from pcquery.curate.labelling import labelled_rows
from pcquery.curate.references import references
from pcquery.curate.results import Row
from pcquery.data.profile.roles import CONSTANT, EMPTY, IDENTIFIERS, ROW_NUMBERS, assign_roles, feature_for
from pcquery.data.sampling import sample_of


def as_questions(bound: BoundConcept, name: str, rows: pa.Table) -> list[Row]:
    """Describe each row with enough to judge it by: what the rule and score read, then its other cells."""
    score = bound.ranked and bound.ranked.score
    usable, left_out = assign_roles(bound.sample, key=bound.key, exclude=[*bound.excluded, *bound.titles])
    dull = ("excluded", "the key", EMPTY, CONSTANT, IDENTIFIERS, ROW_NUMBERS)
    others = [bound.sample.schema.field(column) for column, why in left_out if why not in dull]
    texts = [feature_for(field, role="category") for field in others if column_type(field) == "text"]
    shown = bound.shown(rows, [*texts, *(score.card.features if score else ()), *usable])
    return [row | {"reference": text} for row, text in zip(shown, references(bound, name, rows), strict=True)]


def random_rows(bound: BoundConcept, count: int, besides: Labels, seed: int) -> pa.Table:
    """Draw up to so many rows of the view in a random order, but none that has one of these labels."""
    without = labelled_rows(bound, besides)
    wanted = 2 * (count + len(without)) + 50  # A sample has only about the size that is asked for.
    rows = bound.in_order(bound.without(sample_of(bound.members, wanted, seed, bound.key), without))
    return rows.take(np.random.default_rng(seed).permutation(len(rows))[:count])
