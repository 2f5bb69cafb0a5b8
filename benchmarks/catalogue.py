"""A made-up catalogue of any length, shaped like the paper's private one, with planted playlists."""

import os

import numpy as np
import pyarrow as pa

ROWS = int(os.environ.get("CATALOGUE_ROWS", 360_000))
SIZES = [120, 90, 24, 18, 7, 40, 10, 12, 8, 30, 7, 60, 45, 9]  # 14 columns of 7 to 120 values
SCENES = 80  # a song belongs to one, which makes its columns go together
_GRAIN = 4096


class Catalogue:
    def __init__(self, seed=0, sizes=SIZES):
        self.sizes, self.random = sizes, np.random.default_rng(seed)
        self.scenes = self.random.dirichlet(np.full(SCENES, 1.5))
        self.decks = []  # for each column and scene, values in proportion to their chances
        for size in sizes:
            usual = np.arange(1, size + 1) ** -0.7 / (np.arange(1, size + 1) ** -0.7).sum()
            chances = 0.9 * self.random.dirichlet(3 * usual, SCENES) + 0.1 * usual
            self.decks.append(
                np.array([self.random.choice(size, _GRAIN, p=in_scene) for in_scene in chances])
            )

    def codes(self, rows=ROWS):
        """Draw new songs, as [column, row]."""
        scenes = self.random.choice(SCENES, rows, p=self.scenes)
        return np.array(
            [deck[scenes, self.random.integers(_GRAIN, size=rows)] for deck in self.decks], np.uint8
        )

    def table(self, codes, first_id=0):
        columns = {
            f"c{column}": pa.array([f"v{value}" for value in range(size)]).take(codes[column])
            for column, size in enumerate(self.sizes)
        }
        return pa.table({"id": first_id + np.arange(codes.shape[1]), **columns})

    def playlist(self, codes, least=0.005, most=0.04, lengths=(3, 4), values=(2, 6)):
        """Draw a rule of one scene's typical values in a few columns, until its share is in bounds."""
        while True:
            scene, rule = self.random.integers(SCENES), {}
            for column in self.random.permutation(len(SIZES))[: self.random.choice(lengths)].tolist():
                typical = np.argsort(-np.bincount(self.decks[column][scene]), kind="stable")
                rule[column] = typical[: min(self.random.integers(*values), self.sizes[column] // 2)].tolist()
            if least <= selects(rule, codes).mean() <= most:
                return rule


def selects(rule, codes):
    return np.all([np.isin(codes[column], values) for column, values in rule.items()], axis=0)


def as_sql(rule):
    tests = (f"c{column} IN ({', '.join(repr(f'v{v}') for v in values)})" for column, values in rule.items())
    return " AND ".join(tests)
