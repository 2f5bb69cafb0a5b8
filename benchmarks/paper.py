"""The paper's experiments, on the open tables, with 5% of the positives as examples.

table1       the two pruning functions, against the high-probability region
table2       what step 2 of the pruning does to F1, entropy and size
experiment3  both methods against trees and RIPPER, by the true labels

The region is cut by held-out examples, since the paper's elbow degenerates. So compare the directions in
tables 1 and 2 with the paper's, and not the levels. The paper takes every class and ten draws.
"""

from pathlib import Path

import numpy as np
import tasks

from pcquery.concept.options import CircuitOptions, Options
from pcquery.learning import putput
from pcquery.learning.kernels.putput import method as steps
from pcquery.learning.kernels.putput.cnf import to_cnf
from pcquery.learning.kernels.putput.pruning import Support, covered, node_count, prune_inputs
from pcquery.learning.kernels.search.space import as_term, rows_passing
from pcquery.rules.entropy import code_entropy

FLOWS = putput.settings_of(Options(method="putput"))
SIGNIFICANCE = putput.settings_of(Options(method="putput", circuit=CircuitOptions(pruning="significance")))
NEMENYI = 2.850  # the studentised range over the root of 2, for six methods at the 5% level


def region_of(task):
    problem, _ = task.encoded(fine=False)
    model = steps.fit_model(problem, problem.examples, FLOWS)
    cut = steps.threshold(model, steps.ranks_of(steps.fit_folds(problem, FLOWS)), problem, FLOWS)
    return problem, model, steps.high_probability_region(model, cut, problem, FLOWS)


def table1(task):
    _, model, region = region_of(task)
    circuit, weights = model.circuit, model.circuit.weights
    tested = np.ones(weights.transitions.shape[:2], bool)
    supports = {
        "no pruning": Support(
            circuit.tree, circuit.offsets, weights.transitions > 0, weights.emissions > 0, tested
        ),
        "circuit flows": steps.step_one(model, region, FLOWS),
        "generative significance": steps.step_one(model, region, SIGNIFICANCE),
    }
    return {
        name: {"F1": region.fidelity(covered(support, region.by_code)), "nodes": node_count(support)}
        for name, support in supports.items()
    }


def table2(task):
    problem, model, region = region_of(task)
    first, found = steps.step_one(model, region, FLOWS), {}
    for name, support in ("step 1", first), ("step 2", prune_inputs(first, region)):
        rows, cnf = (
            covered(support, region.by_code),
            to_cnf(support, problem.domains, region, steps.MAX_CNF_LENGTH),
        )
        hits, total = region.tally(rows)
        found[name] = {
            "F1": region.fidelity(rows),
            "entropy": code_entropy(cnf, problem.domains.sizes),
            "precision": hits / max(total, 1),
            "recall": hits / region.size,
            "nodes": node_count(support),
            "conditions": sum(map(len, cnf)),
        }
    return found


def experiment3(task):
    from peers import Peers, codes_of

    found = {}
    for method in "contrast", "putput":
        concept = task.learn(method=method)
        found[method] = {"F1": task.f1(concept.mask(task.scored)), "entropy": concept.entropy}
    problem, codebook = task.encoded(fine=False)
    peers, codes = Peers(problem), codes_of(codebook, task.scored)
    for source, negatives in ("Rocchio", peers.rocchio()), ("likelihood", peers.likelihood()):
        for learner, cnf in (
            ("tree", peers.clauses(peers.tree(negatives))),
            ("RIPPER", peers.ripper(negatives)),
        ):
            rule = tuple(as_term(clause, problem.domains) for clause in cnf)
            found[f"{source} + {learner}"] = {
                "F1": task.f1(rows_passing(rule, codes, problem.domains)),
                "entropy": code_entropy(cnf, problem.domains.sizes),
            }
    return found


def mean_ranks(results, measure, sign):
    """Draws of one class are not independent, so each class is ranked once, by its mean."""
    by_class = {}
    for task, found in results:
        by_class.setdefault((task.name, task.label), []).append(
            [figures[measure] for figures in found.values()]
        )
    scores = sign * np.array([np.mean(draws, axis=0) for draws in by_class.values()])[:, :, None]
    ranks = (scores.mT > scores).sum(axis=2) + ((scores.mT == scores).sum(axis=2) + 1) / 2
    methods = ranks.shape[1]
    return ranks.mean(axis=0), NEMENYI * np.sqrt(methods * (methods + 1) / 6 / len(ranks))


def plot(ranked, names, path):
    """A bar joins the methods whose mean ranks differ by less than the critical difference."""
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(10, 2.8), layout="constrained")
    for panel, (measure, (ranks, critical)) in zip(panels, ranked.items(), strict=True):
        order, reached = np.argsort(ranks), 0
        for place, method in enumerate(order):
            left, rank = place < len(order) / 2, ranks[method]
            depth, edge = (-1.6 - 0.7 * place, 0.9) if left else (-1.6 - 0.7 * (len(order) - 1 - place), 6.1)
            panel.plot([rank, rank, edge], [0, depth, depth], color="black", linewidth=0.8)
            panel.text(
                edge, depth, f" {names[method]} ", ha="right" if left else "left", va="center", fontsize=9
            )
            furthest = ranks[ranks < rank + critical].max()
            if furthest > max(rank, reached):
                panel.plot([rank, furthest], [-0.25 - 0.22 * place] * 2, color="#1f7a70", linewidth=4)
                reached = furthest
        panel.set(xlim=(0.9, 6.1), ylim=(-3.4, 0), yticks=[], xticks=range(1, 7))
        panel.set_title(f"Mean rank by {measure}; critical difference {critical:.2f}", fontsize=10)
        panel.xaxis.tick_top()
        panel.spines[["left", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    experiments = {run.__name__: run for run in (table1, table2, experiment3)}
    parser = tasks.parser(__doc__, ["paper"], classes=3, draws=3)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--plot", type=Path, default=Path("ranks.png"), help="for experiment3")
    args = parser.parse_args()
    results = tasks.run(experiments[args.experiment], args, ["5%"])
    names = list(results[0][1])
    header, rows = [f"{len(results)} tasks", *results[0][1][names[0]]], []
    for name in names:
        values = np.array([list(found[name].values()) for _, found in results])
        figures = zip(values.mean(axis=0), values.std(axis=0), strict=True)
        rows.append([name, *(f"{m:.3f} ± {s:.2f}" if m <= 1 else f"{m:,.0f} ± {s:,.0f}" for m, s in figures)])
    if args.experiment == "experiment3":
        ranked = {"F1": mean_ranks(results, "F1", 1), "entropy": mean_ranks(results, "entropy", -1)}
        header += [f"rank by {measure}" for measure in ranked]
        rows = [[*row, *(f"{ranks[n]:.2f}" for ranks, _ in ranked.values())] for n, row in enumerate(rows)]
        plot(ranked, names, args.plot)
    tasks.print_table(header, rows)


if __name__ == "__main__":
    main()
