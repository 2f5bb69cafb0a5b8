"""What a complete list shows: its own rule or, failing that, its drivers; and how well a rule selects it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pcquery.concept.labels import Rows
from pcquery.concept.options import Options
from pcquery.concept.precision import wilson_interval
from pcquery.concept.records import Comparison, Report, Segment
from pcquery.data.examples.matching import remember
from pcquery.learning.codebook import Codebook
from pcquery.learning.complete.gaps import gaps
from pcquery.learning.complete.listing import Listing
from pcquery.learning.complete.pool import Pool
from pcquery.learning.complete.recovery import Recovered, recover
from pcquery.learning.kernels.exact.segments import segments
from pcquery.learning.kernels.exact.union import Box, variables_of
from pcquery.learning.plainness import plainest
from pcquery.learning.training import TrainingData
from pcquery.notices import progress, warn
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.text import counted

_MAX_DRIVERS = 5
_MAX_NAMED = 1000  # exceptions of each kind
_ENOUGH_OTHERS = 30  # With fewer held-out ones in a selection, a sample cannot count its unlisted rows.


@dataclass(frozen=True)
class Study:
    listing: Listing
    pool: Pool
    recovered: Recovered | None

    @classmethod
    def of(cls, data: TrainingData, options: Options) -> "Study":
        listing = Listing.of(data)
        pool = Pool.of(data, listing.others(), options.seed)
        found = recover(listing, pool)
        if found and found.rule.size > (options.max_conditions or found.rule.size):
            warn(
                f"The cap of {counted(options.max_conditions or 0, 'condition')} makes the rule rougher; "
                f"the list's own rule has {found.rule.size}."
            )
            found = None
        return cls(listing, pool, found)

    @property
    def choosing(self) -> TrainingData:
        """Return the training data without the held-out examples."""
        data = self.pool.data
        return replace(data, examples=data.examples.filter(~self.pool.is_held_out[: len(data.examples)]))

    @property
    def share(self) -> float:
        """Return the share of the population that is listed."""
        return min(self.listing.size / self.pool.data.rows, 1)

    def reported(self, report: Report, rule: Rule, codebook: Codebook) -> Report:
        """Replace what examples alone would let a report estimate by what the list shows."""
        verdict, data, found = self.listing.judge(rule), self.pool.data, self.recovered
        listed = verdict.hits + verdict.missing
        is_exact = not (verdict.extra or verdict.missing)
        selected = found.unseen if found else self.pool.passing(rule)
        hits, extra = (listed, 0) if is_exact else self._held_out(selected, listed, verdict.extra)
        drivers = () if found else self._drivers(codebook, listed)
        comparison = Comparison(
            rows=data.rows,
            extra=verdict.extra,
            missing=verdict.missing,
            precision=hits / (hits + extra) if hits else 0.0,
            extra_rows=self._named(verdict.extra_rows),
            missing_rows=self._named(verdict.missing_rows),
            gaps=tuple(gaps(rule, found.pool)) if found else (),
            drivers=drivers,
        )
        trials, matching = int((self.pool.is_held_out & self.pool.labels).sum()), report.matching
        lost = [entry for entry in dict.fromkeys(self.listing.not_found) if entry not in matching.missed]
        if not data.population.clauses:  # Otherwise they may only lie outside the population.
            matching = replace(
                matching, matched=matching.matched - len(lost), missed=(*matching.missed, *lost)
            )
        return replace(
            report,
            examples=listed,
            covered=verdict.hits,
            recall=hits / listed if is_exact or trials else None,
            recall_interval=None if is_exact or not trials else wilson_interval(hits / listed, trials),
            beyond_chance=bool(found or drivers) or report.beyond_chance,
            matching=matching,
            complete=comparison,
        )

    def _named(self, rows: pa.Table) -> Rows:
        """Name a recovered rule's exceptions by their key."""
        key = self.pool.data.key
        named = remember(rows, key).in_order() if key and self.recovered and len(rows) else Rows()
        return Rows(named.columns, named.values[:_MAX_NAMED])

    def _held_out(self, selected: np.ndarray, listed: int, extra: float) -> tuple[float, float]:
        """Estimate a selection's listed rows and its others from the held-out rows.

        `extra` counts the others on the whole table. It stands in where the sample has too few of them, since
        then next to none of them had a say.
        """
        pool, others = self.pool, self.pool.data.rows - listed
        inside, outside = (selected[pool.is_held_out & side] for side in (pool.labels, ~pool.labels))
        if len(outside) and (outside.sum() >= _ENOUGH_OTHERS or others <= 2 * (~pool.labels).sum()):
            extra = others * float(outside.mean())
        return listed * float(inside.mean()) if len(inside) else 0.0, extra

    def _drivers(self, codebook: Codebook, listed: int) -> tuple[Segment, ...]:
        """Find the segments, and put first those that have the most listed rows beyond the rate elsewhere."""
        progress("Looking for drivers")
        data, found = self.pool.data, []
        rules = list(self._segments(codebook))
        for rule, rows in zip(rules, data.source.counts(rules) if rules else (), strict=True):
            selected = self.pool.passing(rule)
            unlisted = max(rows - listed * selected[self.pool.labels].mean(), 0)
            hits, extra = self._held_out(selected, listed, unlisted)
            outside = (listed - hits) / max(data.rows - hits - extra, 1)
            found.append(
                Segment(rule.bare(), rows, hits / max(hits + extra, 1), min(outside, 1), hits / listed)
            )
        found.sort(key=lambda one: -one.rows * (one.rate - one.rate_outside))
        return tuple(one for one in found if one.rate > one.rate_outside)[:_MAX_DRIVERS]

    def _segments(self, codebook: Codebook) -> Iterator[Rule]:
        """Search the codebook's features, whose bounds are round and whose words come with their forms."""
        domains, data, [(rows, linked)] = codebook.domains, self.pool.data, self.pool.batches
        shuffled, order = codebook.encode(rows, 0, linked)
        has_missing = domains.missing >= 0
        variables = variables_of(
            list(shuffled[:, np.argsort(order)]),
            (domains.sizes - has_missing).tolist(),
            ((domains.ordered > 0) | domains.tags).tolist(),
            (domains.reading_costs + domains.choice_costs).tolist(),
        )

        def decoded(box: Box) -> Rule:
            cnf = [
                {
                    test.variable: sum(
                        1 << code
                        for code in np.flatnonzero(test.accepted[: domains.sizes[test.variable]]).tolist()
                    )
                }
                for test in sorted(box)
            ]
            return simplify(data.respeller.completed(plainest(codebook.decode(cnf), data)))

        return map(decoded, segments(variables, self.pool.labels, self.pool.is_held_out))
