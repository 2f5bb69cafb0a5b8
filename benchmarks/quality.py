"""F1 against the hidden truth and the length of the rule, next to trees and a forest."""

from pathlib import Path

import matplotlib.pyplot as plt
import tasks
from peers import Peers, codes_of

from pcquery.concept.applying import mask

CAPS = (1, 2, 4, 8)
LEAVES = (2, 4, 8, 16, 32)
EXAMPLES = ("5%", "20")


def measure(task):
    concept, (problem, codebook) = task.learn(), task.encoded(fine=True)
    peers = Peers(problem)
    features = peers.features(codes_of(codebook, task.scored))

    def of_rule(rule):
        return task.f1(mask(rule, task.scored)), rule.size

    def of_tree(tree):
        return task.f1(tree.predict(features)), sum(len(box) for box, accepts in peers.boxes(tree) if accepts)

    rules = [other.rule for other in concept.report.alternatives if other.conditions <= concept.rule.size]
    shorter = [[rule for rule in rules if rule.size <= cap] or rules[:1] or [concept.rule] for cap in CAPS]
    return {
        "pcquery": of_rule(concept.rule),
        "shorter": [of_rule(within[-1]) for within in shorter],
        "rocchio": of_tree(peers.tree(peers.rocchio())),
        "trees": [
            of_tree(peers.tree(slice(None), max_leaf_nodes=n, class_weight="balanced")) for n in LEAVES
        ],
        "forest": task.f1(peers.forest(features)),
    }


def plot(results, path):
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.9), sharey=True, layout="constrained")
    for panel, examples, title in zip(panels, EXAMPLES, ("5% of the positives", "20 examples"), strict=True):
        ours, shorter, rocchio, trees, forest = (
            tasks.mean(results, what, examples=examples) for what in results[0][1]
        )
        quality, lengths = zip(*shorter, ours, strict=True)
        panel.plot(lengths, quality, "o-", color="#1f7a70", label="pcquery, and its shorter alternatives")
        panel.plot(trees[:, 1], trees[:, 0], "s-", color="#c77d1a", label="tree of 2 to 32 leaves")
        panel.plot(rocchio[1], rocchio[0], "D", color="#7a4ea3", label="Rocchio tree")
        panel.axhline(forest, color="grey", linestyle="--", label="bagged forest (no rule)")
        panel.set(xscale="log", xlabel="mean conditions", title=title)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("mean F1")
    figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=110)


def main():
    parser = tasks.parser(__doc__, tasks.SUITES, classes=3, draws=1)
    parser.add_argument("--plot", type=Path, default=Path("length.png"))
    args = parser.parse_args()
    results, rows = tasks.run(measure, args, EXAMPLES), []
    for suite, names in {**tasks.suites_in(results), "all": None}.items():
        for examples in EXAMPLES:
            ours, _, rocchio, trees, forest = (tasks.mean(results, w, names, examples) for w in results[0][1])
            rules = (ours, rocchio, max(trees, key=lambda tree: tree[0]))
            rows.append([suite, examples, *(f"{f1:.3f} ({size:.0f})" for f1, size in rules), f"{forest:.3f}"])
    tasks.print_table(["tables", "examples", "pcquery", "Rocchio tree", "best small tree", "forest"], rows)
    plot(results, args.plot)


if __name__ == "__main__":
    main()
