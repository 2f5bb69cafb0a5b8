"""Test log-likelihoods of the Hidden Chow-Liu Tree on public density-estimation tables.

    python benchmarks/density.py FOLDER

FOLDER holds nltcs, plants, baudio and dna (from UCLA-StarAI/Density-Estimation-Datasets) as Parquet
files, with a column of 0 and 1 for each variable and a `split` column of train, valid and test.
Exits 1 unless each is above the Chow-Liu tree and within 3% of the published figure.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pcquery.learning.kernels.circuit.inference import (
    initial_circuit,
    log_likelihood,
    train_circuit,
    uniform_prior,
)
from pcquery.learning.kernels.circuit.model import chow_liu
from pcquery.learning.kernels.codes import Domains

# A Chow-Liu tree run with deeprob-kit, and the mixture of four hidden trees of 12 states in the logs of
# UCLA-StarAI/Tractable-PC-Regularization.
REFERENCES = {
    "nltcs": (-6.76, -6.00),
    "plants": (-16.52, -14.26),
    "baudio": (-44.38, -39.77),
    "dna": (-87.67, -79.06),
}
STATES = 12
PSEUDOCOUNT = 1.0
EPOCHS_A_ROUND = 10
MAX_ROUNDS = 20


def splits(path):
    table = pq.read_table(path)
    variables = [name for name in table.column_names if name not in ("id", "split")]
    for split in ("train", "valid", "test"):
        rows = table.filter(pc.field("split") == split)
        yield np.array([rows[name].to_numpy() for name in variables], np.uint16)


def fit(train, valid):
    """Run EM for as long as it helps the validation rows."""
    domains = Domains.categorical([2] * len(train))
    circuit = initial_circuit(chow_liu(train, domains), train, domains, STATES, seed=0)
    for _ in range(MAX_ROUNDS):
        further = train_circuit(circuit, train, EPOCHS_A_ROUND, uniform_prior(circuit, PSEUDOCOUNT))
        if log_likelihood(further, valid).mean() <= log_likelihood(circuit, valid).mean():
            break
        circuit = further
    return circuit


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name in REFERENCES:
        if not (folder / f"{name}.parquet").is_file():
            parser.error(f"{folder} has no {name}.parquet")
    print(f"{'table':8}{'pcquery':>9}{'Chow-Liu':>10}{'published':>11}{'gap':>7}{'seconds':>9}")
    missed = False
    for name, (plain, published) in REFERENCES.items():
        train, valid, test = splits(folder / f"{name}.parquet")
        start = time.perf_counter()
        found = log_likelihood(fit(train, valid), test).mean()
        gap, seconds = found / published - 1, time.perf_counter() - start
        print(f"{name:8}{found:9.2f}{plain:10.2f}{published:11.2f}{gap:+7.1%}{seconds:9.1f}", flush=True)
        missed |= found <= plain or gap > 0.03
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
