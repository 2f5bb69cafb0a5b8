"""What each stage of the default method is worth: the change in F1 when it is taken out."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import tasks

from pcquery.concept.applying import mask
from pcquery.concept.options import Options
from pcquery.learning import putput
from pcquery.learning.kernels.putput import method
from pcquery.learning.kernels.putput.cnf import to_cnf
from pcquery.learning.kernels.putput.pruning import Region, prune_inputs
from pcquery.learning.kernels.scoring import chances, scorers
from pcquery.learning.kernels.scoring.chances import best_cut
from pcquery.learning.kernels.scoring.neighbours import nearest_neighbours
from pcquery.learning.kernels.scoring.parts import with_strong_part
from pcquery.learning.kernels.scoring.rows import choose_rows
from pcquery.learning.kernels.search import distil
from pcquery.learning.kernels.search.space import as_cnf, as_term, union_as_clauses

EXAMPLES = ("5%", "20")


def from_pruned_circuit(problem, distiller):
    """Search again, starting from the paper's two prunings of a circuit of the examples."""
    settings, target = putput.settings_of(Options()), distiller.target
    cut = best_cut(target.chances, target.space.weights["table"], distiller.search.objective.concept_share)
    region = Region.of(target.space.codes, problem.domains.offsets, target.chances >= cut)
    model = method.fit_model(problem, problem.examples, settings)
    cnf = to_cnf(prune_inputs(method.step_one(model, region, settings), region), problem.domains, region, 40)
    return distiller.search.climb(tuple(as_term(clause, problem.domains) for clause in cnf))


def measure(task):
    problem, codebook = task.encoded(fine=True)
    rows = choose_rows(problem, 0)
    by_boxes, boxes = chances.fit_box_model(rows)
    raw = {scorer: scorer.score(rows) for scorer in scorers.SCORERS}  # once, for all the variants
    find_neighbours = cache(lambda: nearest_neighbours(rows.coarse_codes, rows.table.start))

    def score_model(left_out=None):
        """A scorer that is left out keeps its place, with no weight."""
        known = [
            replace(
                scorer,
                score=lambda _, found=found: found,
                weight=(lambda _: 0.0) if scorer == left_out else scorer.weight,
            )
            for scorer, found in raw.items()
        ]
        forest = known[scorers.SCORERS.index(scorers.FOREST)]
        with (
            patch.object(scorers, "nearest_neighbours", lambda *_: find_neighbours()),
            patch.object(chances, "FOREST", forest),
        ):
            return chances.fit_score_model(rows, known)

    def distiller(by_score, boxes=boxes, finish=with_strong_part):
        return distil.Distiller.of(finish(chances.mix_models(rows, by_boxes, boxes, by_score)).target, 1)

    by_score = score_model()
    whole = distiller(by_score)
    rules = {"the whole method": (rule := whole.best())}
    for scorer in scorers.SCORERS:
        rules[f"without the {scorer.name}"] = distiller(score_model(scorer)).best()
    with patch.object(scorers, "neighbour_weight", lambda _: 0.0):
        rules["without the neighbours"] = distiller(score_model()).best()
    with patch.object(distil, "own_weight", lambda _: 0.0):
        rules["without the examples' own weight"] = distiller(by_score).best()
    with patch.object(distil.Pruner, "prune", lambda self, terms, search: (terms, set())):
        rules["without putting each part to the examples"] = whole.best()
    rules["without the search for a strong part"] = distiller(by_score, finish=lambda found: found).best()
    with patch.object(chances, "box_weight", lambda *_: 1.0):
        rules["without the score model"] = distiller(by_score).best()
    with patch.object(chances, "box_weight", lambda *_: 0.0):
        rules["without the box model"] = distiller(by_score, boxes=()).best()
    rules["the best boxes, with no distilling"] = union_as_clauses(boxes, problem.domains) if boxes else ()
    further = from_pruned_circuit(problem, whole)
    rules["with a pruned circuit as a further start"] = max(rule, further, key=whole.search.value)
    return {
        name: task.f1(mask(codebook.decode(as_cnf(found, problem.domains)), task.scored))
        for name, found in rules.items()
    }


def main():
    parser = tasks.parser(__doc__, tasks.SUITES, classes=6, draws=3)
    parser.add_argument("--examples", nargs="+", default=EXAMPLES, help="counts, or percentages of a class")
    args = parser.parse_args()
    results = tasks.run(measure, args, args.examples)
    groups = {
        suite: [found for task, found in results if task.name in names]
        for suite, names in tasks.suites_in(results).items()
    }
    groups["all"] = [found for _, found in results]
    whole, *variants = results[0][1]
    rows = [
        ["tasks", *map(len, groups.values())],
        [whole, *(f"{np.mean([found[whole] for found in group]):.3f}" for group in groups.values())],
    ]
    for variant in variants:
        changes = [np.array([found[variant] - found[whole] for found in group]) for group in groups.values()]
        rows.append(
            [variant, *(f"{gaps.mean():+.3f} ± {gaps.std() / len(gaps) ** 0.5:.3f}" for gaps in changes)]
        )
    tasks.print_table(["", *groups], rows)


if __name__ == "__main__":
    main()
