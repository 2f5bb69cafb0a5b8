"""What each stage of the default method is worth: the change in F1 when it is taken out."""

from dataclasses import replace
from unittest.mock import patch

import tasks

from pcquery.concept.applying import mask
from pcquery.concept.options import Options
from pcquery.engine.circuit.prune_inputs import prune_inputs
from pcquery.engine.circuit.support import Region
from pcquery.engine.putput.cnf import to_cnf
from pcquery.engine.scoring import chances as beliefs
from pcquery.engine.search import distil
from pcquery.engine.search.clauses import as_cnf, as_term
from pcquery.learning import putput

EXAMPLES = ("5%", "20")
_weights = beliefs._weights


def keeping(*kept):
    return patch.object(
        beliefs, "_weights", lambda n: [w * k for w, k in zip(_weights(n), kept, strict=True)]
    )


def once(module, name):
    """No variant changes what this gives, so one call serves them all."""
    function, found = getattr(module, name), []
    return patch.object(module, name, lambda *args: (found or found.append(function(*args)) or found)[0])


def from_pruned_circuit(problem, distiller):
    """A further search, which starts from the paper's two prunings of a circuit of the examples."""
    options, space, chances = Options(), distiller.beliefs.space, distiller.beliefs.chances
    region = Region.of(space.codes, problem.domains.offsets, chances >= distiller.cut())
    model = putput.fit_model(problem, problem.examples, options)
    cnf = to_cnf(prune_inputs(putput.step_one(model, region, options), region), problem.domains, region, 40)
    return distiller.search.climb(tuple(as_term(clause, problem.domains) for clause in cnf))


def measure(task):
    problem, codebook = task.encoded(fine=True)

    def f1(rule):
        return task.f1(mask(codebook.decode(as_cnf(rule, problem.domains)), task.scored))

    def learned(change, **fields):
        with change:
            return f1(distil.Distiller.of(replace(beliefs.believe(problem, 0), **fields), 1.0).best())

    with (
        once(beliefs, "_crisp"),
        once(beliefs, "forest"),
        once(beliefs, "neighbours"),
        once(ratios, "hidden_tree"),
        once(beliefs, "_box_fitter"),
    ):
        whole = distil.Distiller.of(beliefs.believe(problem, 0), 1.0)
        rule = whole.best()
        return {
            "the whole method": f1(rule),
            "without the factorised circuit": learned(keeping(0, 1, 1)),
            "without the hidden tree": learned(keeping(1, 0, 1)),
            "without both circuits": learned(keeping(0, 0, 1)),
            "without the forest": learned(keeping(1, 1, 0)),
            "without the neighbours": learned(patch.object(beliefs, "_lean", lambda _: 0.0)),
            "without the smooth account": learned(patch.object(beliefs, "_crispness", lambda *_: 1.0)),
            "without the crisp account": learned(
                patch.object(beliefs, "_crispness", lambda *_: 0.0), boxes=()
            ),
            "without the examples' own weight": learned(patch.object(distil, "_own_weight", lambda _: 0.0)),
            "the best boxes, with no distilling": f1(
                distil.union_as_clauses(whole.beliefs.boxes, problem.domains)
            )
            if whole.beliefs.boxes
            else f1(()),
            "with a pruned circuit as a further start": f1(
                max(rule, from_pruned_circuit(problem, whole), key=whole.search.value)
            ),
        }


def main():
    results = tasks.run(
        measure, tasks.parser(__doc__, tasks.SUITES, classes=3, draws=1).parse_args(), EXAMPLES
    )
    suites = {**tasks.suites_in(results), "all": None}
    whole, *variants = results[0][1]
    base = [tasks.mean(results, whole, names) for names in suites.values()]
    rows = [[whole, *(f"{f1:.3f}" for f1 in base)]]
    for variant in variants:
        found = (tasks.mean(results, variant, names) for names in suites.values())
        rows.append([variant, *(f"{f1 - before:+.3f}" for f1, before in zip(found, base, strict=True))])
    tasks.print_table(["", *suites], rows)


if __name__ == "__main__":
    main()
