"""A concept's score, and the query of its view."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from pcquery.concept.corrections import AnyConcept, added_rows, leaving_out
from pcquery.concept.labels import TAUGHT, Hashed, Rows, rows_by_columns, select
from pcquery.concept.records import ConceptData, Ranking
from pcquery.declarations import declare
from pcquery.errors import InputError
from pcquery.limits import MAX_TOP, SAMPLED_EXAMPLES
from pcquery.notices import operation, option
from pcquery.rules.columns import Column, ValueType
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.scorecard import Cap, Floor, Query, Score
from pcquery.rules.simplify import either
from pcquery.rules.typed_names import find_name, resolve_name

_MAX_EXCLUSIONS = 500  # So many clauses may name rows by several columns. SQLite takes 1,000 in all.


@dataclass(frozen=True, kw_only=True)
class AskedRanking:
    """The arguments that change a `Ranking`. `None` leaves that part as the concept has it."""

    ranked: bool | None = declare(
        "flag", "Add pcquery_score, and put the best rows first.", flags=("--ranked/--unranked",)
    )
    top: int | None = declare("whole", "The best N rows, past the rule if need be.")
    new_only: bool | None = declare("flag", "Leave out the examples.", flags=("--new-only/--with-examples",))
    most_per: dict[Any, Any] = declare(
        "pairs", "At most N rows for each value, as in artist=2 or artist,title=1.", metavar="COL=N"
    )

    def __post_init__(self) -> None:
        if self.top is not None and not (type(self.top) is int and 1 <= self.top <= MAX_TOP):
            raise InputError(
                f"{option('top')} cannot be {self.top!r}; give a number of rows, from 1 to {MAX_TOP:,}."
            )

    def applied(self, concept: AnyConcept) -> AnyConcept:
        ranking = concept.ranking
        if self.top is not None or self.ranked is not None:
            ranking = replace(ranking, ranked=bool(self.top or self.ranked), top=self.top)
        if self.most_per:
            caps = (_cap(concept, names, most) for names, most in self.most_per.items())
            # Repeats go first, so that they use up none of a wider cap.
            ranking = replace(
                ranking, ranked=True, most_per=tuple(sorted(caps, key=lambda cap: -len(cap.columns)))
            )
        elif not ranking.ranked:
            ranking = replace(ranking, most_per=())
        if self.new_only is not None:
            ranking = replace(ranking, new_only=bool(self.new_only))
        if ranking == concept.ranking:
            return concept
        return replace(concept, ranking=ranking, report=concept.report.uncounted(ranking))


def _cap(concept: ConceptData, given: str | Sequence[str], most: Any) -> Cap:
    """Read one cap. Its columns are a tuple of names, or one text with commas between them."""
    types, most = dict(concept.origin.columns), int(most) if str(most).strip().isdecimal() else most
    if not (type(most) is int and 1 <= most <= MAX_TOP):
        raise InputError(f"{option('most_per')} cannot be {most!r}; give a number of rows, as in artist=2.")
    if not types:
        raise InputError(
            "This concept does not know its table's columns, so it cannot cap by one; "
            f"{_advice_to_relearn()}."
        )
    typed = given if not isinstance(given, str) else [given] if find_name(given, types) else given.split(",")
    names = list(dict.fromkeys(resolve_name(str(name).strip(), types, "column") for name in typed or [""]))
    if odd := [name for name in names if types[name] in ("", "list")]:
        raise InputError(
            f"Column {odd[0]!r} holds no single values, so rows cannot be capped by it; name another."
        )
    return Cap(tuple(Column(name, cast(ValueType, types[name])) for name in names), most)


def score_of(concept: ConceptData) -> Score:
    if concept.scorecard is not None:
        return Score(concept.scorecard, concept.rule.having(concept.rule.clauses))
    if concept.origin.examples.values:
        raise InputError(
            f"This concept has no score, as an earlier release learned it; {_advice_to_relearn()}."
        )
    raise InputError(
        "This concept has no score, as it was written by hand; learn one from examples, "
        f"or give its view some with {operation('refine', more=...)}."
    )


def query_of(concept: ConceptData) -> Query:
    """Return all that the concept's view runs."""
    ranking, origin = concept.ranking, concept.origin
    score, rows = score_of(concept) if ranking.ranked else None, concept.rule
    if ranking.top is not None:
        rows = either(rows, origin.allowed) if origin.edited else origin.allowed  # An edit may reach further.
        for refused in rows_by_columns(select(origin.labels, TAUGHT, False)):
            rows &= _without(concept, _not_added(concept, refused))
    if ranking.new_only:
        rows &= _without(concept, _not_added(concept, origin.examples)) & _unpicked(concept)
    added = added_rows(concept) if ranking.cuts_by_score else None
    top = ranking.top and max(ranking.top, len(origin.corrections.added.values))
    return Query(
        rows,
        score,
        origin.identity if score else (),
        top,
        floor_of(concept),
        added,
        ranking.most_per,
        tuple(dict(origin.columns)),
    )


def floor_of(concept: ConceptData) -> Floor | None:
    least = concept.ranking.least_score
    return None if least is None else Floor(score_of(concept), least)


def row_test(concept: ConceptData) -> Query:
    """Return the part of the query that each row can be tested by alone, and so applies to other data too."""
    floor = floor_of(concept)
    return Query(
        concept.rule.having(concept.rule.clauses), floor=floor, added=added_rows(concept) if floor else None
    )


def ranking_text(ranking: Ranking) -> str:
    """Say in words how a view differs from the rule's rows. The text is empty if it does not."""
    if ranking.top is not None:
        rows = f"the best {ranking.top:,} by the score, past the rule if need be"
    else:
        rows = "the rule's rows, best first" if ranking.ranked else "the rule's rows"
    if ranking.least_score is not None:
        rows += f", with a score of {ranking.least_score} or more"
    rows += "".join(f", {cap.text}" for cap in ranking.most_per)
    if ranking.new_only:
        rows += ", without the examples"
    return "" if ranking == Ranking() else rows


def _not_added(concept: ConceptData, rows: Rows) -> Rows:
    """Drop the added rows from some that a view leaves out, since a correction outranks that."""
    added = concept.origin.corrections.added
    shared = [name for name in added.columns if name in rows.columns]
    if len(shared) < min(len(added.columns), len(rows.columns)) or not shared:
        return rows
    keys = set(added.only(shared).values)
    return rows.filter(key not in keys for key in rows.only(shared).values)


def _without(concept: ConceptData, rows: Rows) -> Rule:
    """Return a rule that all rows but these pass."""
    if any(isinstance(cell, Hashed) and not cell.is_absent for row in rows.values for cell in row):
        raise InputError(
            "This concept holds only hashes of the rows that its view leaves out, as its table has no key; "
            "take the SQL from a view of it, or learn it with a key."
        )
    if not (rows := rows.readable()).values:
        return Rule()
    known = {column.name: column for column in concept.origin.identity}
    if not set(rows.columns) <= known.keys():
        raise InputError(f"This concept cannot name its examples in SQL; {_advice_to_relearn()}.")
    # The most varied column comes last, where its cells share a clause.
    names = sorted(rows.columns, key=lambda name: len(set(rows.only([name]).values)))
    clauses = tuple(leaving_out(rows.only(names)))
    if len(clauses) > _MAX_EXCLUSIONS:
        raise InputError(
            f"{len(rows.values):,} rows are too many to leave out by several columns; "
            f"learn with a {option('key')} of one column."
        )
    return Rule(clauses, tuple(Feature.stored(known[name], "category") for name in names))


def _unpicked(concept: ConceptData) -> Rule:
    """Return a rule that leaves out the examples which are not stored, as only a sample of them is."""
    origin, matching = concept.origin, concept.report.matching
    if origin.whole_list is not None:
        raise InputError(
            f"The complete list has {matching.matched:,} rows, too many for a view to leave out; drop "
            f"{option('new_only')}, and leave the list out of your own query."
        )
    # Otherwise only the rows of a predicate are sampled, and those were not matched on any columns.
    is_sample = not matching.on and matching.matched > max(len(origin.examples.values), SAMPLED_EXAMPLES)
    if is_sample and origin.unpicked is None:
        raise InputError(
            f"The concept holds only a sample of its {matching.matched:,} examples, so it "
            "cannot leave them out; give them as a table, or by a plainer condition."
        )
    added = added_rows(concept)
    return either(origin.unpicked, added) if origin.unpicked and added else origin.unpicked or Rule()


def _advice_to_relearn() -> str:
    return f"learn it again, or run {operation('refine', relearn=True)} on its view"
