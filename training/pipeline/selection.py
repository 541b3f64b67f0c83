"""Ways to choose inputs. Each runs inside a training fold."""

import warnings
from dataclasses import dataclass

import numpy as np
from boruta import BorutaPy
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from xgboost import XGBClassifier

from wardwatch.training.data.arrays import Floats, Mask, Rows
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import auroc
from wardwatch.training.learners.boosting import LightGbm
from wardwatch.training.pipeline.checks import check_events
from wardwatch.training.pipeline.features import complete_cases, feature_matrix
from wardwatch.training.pipeline.fitting import Selection
from wardwatch.training.pipeline.pooling import site_weights
from wardwatch.training.pipeline.preparation import Missing, Preparation, Scale

# A rule that keeps fewer than this keeps the best few instead.
_FEWEST = 3


@dataclass(frozen=True)
class _Selector:
    candidates: tuple[str, ...]
    missing: Missing = "mean"
    scale: Scale = "standard"

    def _rows(self, data: Dataset, seed: int) -> tuple[Floats, Mask, Floats]:
        if self.missing == "complete":
            data = complete_cases(data, self.candidates)
        check_events(data.died, 10, "selection" + " among complete cases" * (self.missing == "complete"))
        raw = feature_matrix(data, self.candidates)
        rows = Preparation(raw, self.candidates, self.scale, self.missing, seed).apply(raw, np.random.default_rng(seed))
        return rows, data.died, site_weights(data, self.candidates)

    def _keep(self, scores: Floats, kept: Mask) -> Selection:
        order = np.lexsort((-scores, ~kept))
        ranked = [self.candidates[index] for index in order]
        return Selection(
            tuple(ranked[: max(int(kept.sum()), _FEWEST)]), dict(zip(ranked, scores[order].tolist(), strict=True))
        )


@dataclass(frozen=True)
class ForestImportance(_Selector):
    trees: int = 500
    above: float = 0.05

    def __call__(self, data: Dataset, seed: int) -> Selection:
        importance = (
            RandomForestClassifier(self.trees, random_state=seed).fit(*self._rows(data, seed)).feature_importances_
        )
        return self._keep(importance, importance > self.above)


@dataclass(frozen=True)
class BoostedRanking(_Selector):
    """Multi-tree XGBoost: importance averaged over fits on 70% of the rows. It ranks all, for `Method.top` to cut."""

    repeats: int = 100

    def __call__(self, data: Dataset, seed: int) -> Selection:
        rows, died, weights = self._rows(data, seed)
        settings = {"max_depth": 4, "learning_rate": 0.2, "n_estimators": 150, "reg_alpha": 1, "n_jobs": 1}
        importance = np.zeros(len(self.candidates))
        samples = StratifiedShuffleSplit(self.repeats, train_size=0.7, random_state=seed).split(rows, died)
        for repeat, (sample, _) in enumerate(samples):
            booster = XGBClassifier(subsample=0.9, colsample_bytree=0.9, random_state=seed + repeat, **settings)
            importance += np.nan_to_num(
                booster.fit(rows[sample], died[sample], sample_weight=weights[sample]).feature_importances_
            )
        return self._keep(importance / self.repeats, np.ones(len(importance), dtype=bool))


@dataclass(frozen=True)
class Lasso(_Selector):
    """The penalty is the one with the least cross-validated log loss."""

    def __call__(self, data: Dataset, seed: int) -> Selection:
        rows, died, weights = self._rows(data, seed)
        folds = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(rows, died))

        def fit(strength: float, among: Rows | slice) -> LogisticRegression:
            lasso = LogisticRegression(
                C=strength, l1_ratio=1, solver="liblinear", intercept_scaling=10, random_state=seed
            )
            return lasso.fit(rows[among], died[among], weights[among])

        def loss(strength: float) -> float:
            fits = ((fit(strength, inside), out) for inside, out in folds)
            return float(
                sum(log_loss(died[out], f.predict_proba(rows[out]), sample_weight=weights[out]) for f, out in fits)
            )

        sizes = np.abs(fit(min(np.geomspace(5, 2000, 10) / len(rows), key=loss), slice(None)).coef_[0])
        return self._keep(sizes, sizes > 0)


@dataclass(frozen=True)
class Boruta(_Selector):
    rounds: int = 40

    def __call__(self, data: Dataset, seed: int) -> Selection:
        rows, died, weights = self._rows(data, seed)
        random = np.random.default_rng(seed)
        # It takes no weights, so rows are thinned in proportion to theirs.
        kept = random.random(len(rows)) < weights / np.quantile(weights, 0.9)
        forest = RandomForestClassifier(max_depth=5, random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # about means of inputs that it has already rejected
            search = BorutaPy(forest, n_estimators=60, max_iter=self.rounds, random_state=seed).fit(
                rows[kept], died[kept]
            )
        return self._keep(np.nan_to_num(search.importance_history_).mean(axis=0), search.support_)


@dataclass(frozen=True)
class SubsetSearch(_Selector):
    """LightGBM on random subsets. The best has the highest mean AUROC, less its spread, within and across sites."""

    trials: int = 120
    largest: int = 10

    def __call__(self, data: Dataset, seed: int) -> Selection:
        random, rows, died = np.random.default_rng(seed), feature_matrix(data, self.candidates), data.died
        weights = site_weights(data, self.candidates)
        splits = list(StratifiedKFold(3, shuffle=True, random_state=seed).split(rows, died))
        pair = [np.flatnonzero(data.site == site) for site in data.sites[:2]]
        if len(pair) == 2 and all(10 <= died[site].sum() <= len(site) - 10 for site in pair):
            splits += [(pair[0], pair[1]), (pair[1], pair[0])]

        def merit(subset: list[int]) -> float:
            areas = []
            for inside, outside in splits:
                booster = LightGbm(seed, trees=60, rate=0.1)
                booster.fit(rows[inside][:, subset], died[inside], weights[inside])
                areas.append(auroc(died[outside], booster.predict(rows[outside][:, subset])))
            return float(np.mean(areas) - np.std(areas))

        width = len(self.candidates)
        sizes = random.integers(min(2, width), min(self.largest, width) + 1, self.trials)
        subsets = [sorted(random.choice(width, size, replace=False).tolist()) for size in sizes]
        merits = np.array(list(map(merit, subsets)))
        # An input's score is how much better than the average subset those that hold it did.
        held = np.array([np.isin(np.arange(width), subset) for subset in subsets])
        scores = (merits - merits.mean()) @ held / np.maximum(held.sum(axis=0), 1)
        return self._keep(scores, held[merits.argmax()])
