"""The speed of the circuit's kernels: against cirkit on one thread, and on two threads against one.

    pip install torch libcirkit  # optional; the CPU build of torch is enough
    python benchmarks/kernels.py

Both libraries get the same made-up table of 14 columns, the same tree and 16 states.
"""

import argparse
import os
import timeit
from importlib.util import find_spec

import numpy as np
from catalogue import SIZES

from pcquery.learning.kernels.circuit.inference import (
    initial_circuit,
    log_likelihood,
    train_circuit,
    uniform_prior,
)
from pcquery.learning.kernels.circuit.model import chow_liu
from pcquery.learning.kernels.codes import Domains

STATES = 16
CIRKIT_BATCH = 8192


def table(rows):
    """Make rows in which each column follows a random earlier one half of the time."""
    random = np.random.default_rng(0)
    codes = np.array([random.integers(0, size, rows) for size in SIZES], np.uint16)
    for column in range(1, len(SIZES)):
        follows = random.random(rows) < 0.5
        codes[column, follows] = codes[random.integers(column), follows] % SIZES[column]
    return codes


def ours(circuit, codes):
    prior = uniform_prior(circuit, 0.1)
    return {
        "log-likelihood": lambda: log_likelihood(circuit, codes),
        "EM epoch": lambda: train_circuit(circuit, codes, 1, prior),
    }


def cirkit(tree, codes):
    """Build the circuit in cirkit, folded and optimised, in linear space.

    cirkit has no EM of its own, so the counts are taken as weights times gradients.
    """
    import torch
    from cirkit.pipeline import PipelineContext
    from cirkit.symbolic.circuit import Scope
    from cirkit.templates.region_graph.algorithms.utils import tree2rg
    from cirkit.templates.utils import (
        Parameterization,
        name_to_input_layer_factory,
        parameterization_to_factory,
    )

    torch.set_num_threads(1)
    plain = parameterization_to_factory(Parameterization(initialization="dirichlet"))
    inputs = {
        Scope([column]): name_to_input_layer_factory("categorical", num_categories=size, probs_factory=plain)
        for column, size in enumerate(SIZES)
    }
    symbolic = tree2rg(tree.parents).build_circuit(
        input_factory=inputs,
        sum_product="cp-t",
        sum_weight_factory=plain,
        num_input_units=STATES,
        num_sum_units=STATES,
    )
    circuit = PipelineContext(backend="torch", semiring="sum-product", fold=True, optimize=True).compile(
        symbolic
    )
    batches = torch.from_numpy(codes.T.astype(np.int64, order="C")).split(CIRKIT_BATCH)

    def likelihoods():
        with torch.no_grad():
            return torch.cat([circuit(batch).log() for batch in batches])

    def epoch():
        circuit.zero_grad()
        for batch in batches:
            circuit(batch).log().sum().backward()
        with torch.no_grad():
            for weights in circuit.parameters():
                counts = weights * weights.grad + 0.1 / weights.shape[-1]
                weights.copy_(counts / counts.sum(dim=-1, keepdim=True))

    before = likelihoods().mean()
    epoch()
    if not likelihoods().mean() > before:
        raise RuntimeError("cirkit's EM step did not raise its likelihood, so the comparison is void")
    return {"log-likelihood": likelihoods, "EM epoch": epoch}


def seconds(run, threads, repeats):
    """Return the best time of several runs, after one to warm up."""
    os.environ["NUMBA_NUM_THREADS"] = str(threads)
    run()
    return min(timeit.repeat(run, number=1, repeat=repeats))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=360_000)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    codes, domains = table(args.rows), Domains.categorical(SIZES)
    tree = chow_liu(codes, domains)
    peer = cirkit(tree, codes) if find_spec("cirkit") else {}
    millions = args.rows / 1e6
    print(
        f"{'million rows a second':22}{'1 thread':>9}{'2 threads':>10}{'ratio':>7}{'cirkit':>8}{'ratio':>7}"
    )
    for name, run in ours(initial_circuit(tree, codes, domains, STATES, seed=0), codes).items():
        one, two = (millions / seconds(run, threads, args.repeats) for threads in (1, 2))
        line = f"{name:22}{one:9.2f}{two:10.2f}{two / one:7.2f}"
        if peer:
            theirs = millions / seconds(peer[name], 1, args.repeats)
            line += f"{theirs:8.2f}{one / theirs:7.1f}"
        print(line if peer else f"{line}  not installed")


if __name__ == "__main__":
    main()
