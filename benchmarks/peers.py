"""Rival learners from positive and unlabeled rows. They need scikit-learn, and RIPPER needs wittgenstein.

Each gets pcquery's own codes: a range as the number of its bin, and a category as an indicator for each
common value. Rare values have codes only where an example holds them, which would give the examples away.
"""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

UNLABELED = 20_000
_COMMON = 15  # rows
_RIPPER_ROWS = 200  # negatives; it is written in pure Python


class Bagging:
    """Rivals that give no rule, from the features of the examples and of some unlabeled rows."""

    def __init__(self, liked, unlabeled):
        self.liked, self.unlabeled = liked, unlabeled

    def forest(self, features):
        return _above_best_cut(*self.forest_scores(features))

    def nearest(self, vectors):
        """Select the rows whose direction is nearest to the examples' mean."""
        total = self.liked.sum(axis=0)
        held_out = (_unit(self.liked) * _unit(total - self.liked)).sum(axis=1)
        return _above_best_cut(_unit(vectors) @ _unit(total[None])[0], held_out)

    def forest_scores(self, features):
        """Bag 300 trees over unlabeled rows. Return these rows' scores, and the held-out examples'."""
        random, count = np.random.default_rng(0), len(self.liked)
        scores, held_out = np.zeros(len(features)), np.zeros(count)
        for bag in range(20):
            out = np.arange(count) % 5 == bag % 5
            others = random.permutation(len(self.unlabeled))[: max(100, 4 * count)]
            model = RandomForestClassifier(15, min_samples_leaf=2, class_weight="balanced", random_state=bag)
            model.fit(*_labelled(self.liked[~out], self.unlabeled[others]))
            scores += model.predict_proba(features)[:, 1] / 20
            held_out[out] += model.predict_proba(self.liked[out])[:, 1] / 4
        return scores, held_out


class Peers(Bagging):
    def __init__(self, problem):
        self.problem, domains = problem, problem.domains
        self.rows, self.examples = problem.rows[:, :UNLABELED].copy(), problem.examples.copy()
        self.tests = []  # what each feature stands for: a variable, and the code that it indicates, if any
        for variable, column in enumerate(problem.rows):
            common = np.flatnonzero(np.bincount(column) >= _COMMON).tolist()
            if domains.ordered[variable] or (domains.sizes[variable] == 2 and len(common) == 2):
                self.tests.append((variable, None))
            elif domains.sizes[variable] > 2:
                self.tests += [(variable, code) for code in common if code != domains.others[variable]]
            for codes in (self.rows, self.examples) if domains.others[variable] >= 0 else ():
                codes[variable, ~np.isin(codes[variable], common)] = domains.others[variable]
        super().__init__(self.features(problem.examples), self.features(self.rows))

    def features(self, codes):
        columns = [codes[v] if code is None else codes[v] == code for v, code in self.tests]
        return np.array(columns, np.float32).T.copy()

    def rocchio(self):
        """Flag the unlabeled rows that are nearer to their own prototype than to the examples'."""
        scale = np.maximum(self.unlabeled.max(axis=0), 1)
        liked, rest = (_unit(rows / scale) for rows in (self.liked, self.unlabeled))
        centres = np.array([liked.mean(axis=0), rest.mean(axis=0)])
        return (rest @ _unit(4 * centres - centres[::-1]).T).argmax(axis=1) == 1

    def likelihood(self):
        """Flag the unlabeled rows that are less likely than every example, by the examples' frequencies."""
        scores = [np.zeros(self.rows.shape[1]), np.zeros(len(self.liked))]
        for rows, examples, size in zip(self.rows, self.examples, self.problem.domains.sizes, strict=True):
            logs = np.log(np.bincount(examples, minlength=size) + 1)
            scores = [scores[0] + logs[rows], scores[1] + logs[examples]]
        return scores[0] < scores[1].min()

    def tree(self, negatives, **options):
        return DecisionTreeClassifier(random_state=0, **options).fit(
            *_labelled(self.liked, self.unlabeled[negatives])
        )

    def clauses(self, tree):
        """Convert a tree to a CNF, by negating each path to a leaf that rejects."""
        return [
            {variable: self._every(variable) & ~codes for variable, codes in box.items()}
            for box, accepts in self.boxes(tree)
            if not accepts
        ]

    def boxes(self, tree, node=0, box=None):
        """Yield each leaf as the codes that lead to it, and whether it accepts."""
        nodes, box = tree.tree_, box or {}
        if nodes.children_left[node] < 0:
            yield box, bool(tree.classes_[nodes.value[node].argmax()])
            return
        variable, code = self.tests[nodes.feature[node]]
        left = (2 << int(nodes.threshold[node])) - 1 if code is None else ~(1 << code)
        for child, codes in (nodes.children_left[node], left), (nodes.children_right[node], ~left):
            yield from self.boxes(
                tree, child, {**box, variable: box.get(variable, self._every(variable)) & codes}
            )

    def ripper(self, negatives):
        """Learn rules for the negatives, and negate them into a CNF."""
        import pandas as pd
        from wittgenstein import RIPPER

        rows, liked = _labelled(self.examples.T, self.rows[:, negatives][:, :_RIPPER_ROWS].T)
        if liked.all():
            return []
        model = RIPPER(random_state=0)
        model.fit(pd.DataFrame(rows.astype(str), dtype=object).rename(columns=str), ~liked, pos_class=True)
        return [
            {int(test.feature): self._every(int(test.feature)) & ~(1 << int(test.val)) for test in rule.conds}
            for rule in model.ruleset_.rules
        ]

    def _every(self, variable):
        return (1 << int(self.problem.domains.sizes[variable])) - 1


def codes_of(codebook, table):
    """Code a table, keeping the order of its rows."""
    codes, order = codebook.encode(table, 0)
    return codes[:, order.argsort()]


def _above_best_cut(scores, held_out):
    """Select the rows above the cut where held-out recall squared over coverage peaks."""
    cuts = np.sort(held_out)[: 2 * len(held_out) // 3 + 1]
    worth = [(held_out >= cut).mean() ** 2 / ((scores >= cut).sum() + 1) for cut in cuts]
    return scores >= cuts[np.argmax(worth)]


def _unit(vectors):
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


def _labelled(yes, no):
    return np.concatenate([yes, no]), np.arange(len(yes) + len(no)) < len(yes)
