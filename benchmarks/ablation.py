"""What each stage of the default method is worth: the change in F1 when it is taken out."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import tasks

from pcquery.concept.applying import mask
from pcquery.concept.options import Options
from pcquery.learning import putput
from pcquery.learning.kernels.circuit.prune_inputs import prune_inputs
from pcquery.learning.kernels.circuit.support import Region
from pcquery.learning.kernels.putput import method
from pcquery.learning.kernels.putput.cnf import to_cnf
from pcquery.learning.kernels.scoring import chances, scorers
from pcquery.learning.kernels.scoring.figures import best_cut
from pcquery.learning.kernels.scoring.rows import choose_rows
from pcquery.learning.kernels.search import distil
from pcquery.learning.kernels.search.clauses import as_cnf, as_term, union_as_clauses

EXAMPLES = ("5%", "20")


def from_pruned_circuit(problem, distiller):
    """A further search, which starts from the paper's two prunings of a circuit of the examples."""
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
    scores = {each.name: each.score(rows) for each in scorers.SCORERS}  # once, for all the variants
    scored = [replace(each, score=lambda _, name=each.name: scores[name]) for each in scorers.SCORERS]

    def score_model(*without):
        return chances.fit_score_model(rows, [each for each in scored if each.name not in without])[0]

    def distiller(by_score, weight=None, boxes=boxes):
        weight = chances.box_weight(by_boxes, by_score, rows.held_out_weights) if weight is None else weight
        values = by_score.chances.mixed(by_boxes.chances, weight).full
        return distil.Distiller.of(
            distil.Target(rows.space, values, rows.fitted.weights, rows.negatives, boxes, weight), 1
        )

    by_score = score_model()
    whole = distiller(by_score)
    rules = {"the whole method": (rule := whole.best())}
    for each in scored:
        rules[f"without the {each.name}"] = distiller(score_model(each.name)).best()
    with patch.object(scorers, "neighbour_weight", lambda _: 0.0):
        rules["without the neighbours"] = distiller(score_model()).best()
    with patch.object(distil, "own_weight", lambda _: 0.0):
        rules["without the examples' own weight"] = distiller(by_score).best()
    with patch.object(distil.Pruner, "pruned", lambda self, terms, boxes: terms):
        rules["without dropping spare conditions"] = whole.best()
    rules["without the score model"] = distiller(by_score, 1.0).best()
    rules["without the box model"] = distiller(by_score, 0.0, ()).best()
    rules["the best boxes, with no distilling"] = union_as_clauses(boxes, problem.domains) if boxes else ()
    further = from_pruned_circuit(problem, whole)
    rules["with a pruned circuit as a further start"] = max(rule, further, key=whole.search.value)
    return {
        name: task.f1(mask(codebook.decode(as_cnf(each, problem.domains)), task.scored))
        for name, each in rules.items()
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
        [whole, *(f"{np.mean([f[whole] for f in each]):.3f}" for each in groups.values())],
    ]
    for variant in variants:
        changes = [np.array([found[variant] - found[whole] for found in each]) for each in groups.values()]
        rows.append(
            [variant, *(f"{each.mean():+.3f} ± {each.std() / len(each) ** 0.5:.3f}" for each in changes)]
        )
    tasks.print_table(["", *groups], rows)


if __name__ == "__main__":
    main()
