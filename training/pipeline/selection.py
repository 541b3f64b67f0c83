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

from wardwatch.training.data.arrays import Floats, Mask, Rows, smaller_class
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import auroc
from wardwatch.training.learners.boosting import LightGbm
from wardwatch.training.learners.tree import Sample
from wardwatch.training.pipeline.checks import check_events
from wardwatch.training.pipeline.features import complete_cases, feature_matrix
from wardwatch.training.pipeline.fitting import FEWEST_EVENTS, Selection
from wardwatch.training.pipeline.pooling import site_weights
from wardwatch.training.pipeline.preparation import Missing, Preparation, Scale

# A rule that keeps fewer features than this keeps the best few instead.
_FEWEST_FEATURES = 3


@dataclass(frozen=True)
class _Selector:
    candidates: tuple[str, ...]
    missing: Missing = "mean"
    scale: Scale = "standard"

    def _sample(self, data: Dataset, seed: int) -> Sample:
        needed_by = "selection"
        if self.missing == "complete":
            data = complete_cases(data, self.candidates)
            needed_by += " among complete cases"
        check_events(data.died, FEWEST_EVENTS, needed_by)
        preparation = Preparation(data, self.candidates, scale=self.scale, missing=self.missing, seed=seed)
        rows = preparation.apply(feature_matrix(data, self.candidates), np.random.default_rng(seed))
        return Sample(rows, data.died, site_weights(data, self.candidates))

    def _selection(self, scores: Floats, is_kept: Mask) -> Selection:
        order = np.lexsort((-scores, ~is_kept))
        ranked = [self.candidates[index] for index in order]
        count = max(int(is_kept.sum()), _FEWEST_FEATURES)
        return Selection(features=tuple(ranked[:count]), scores=dict(zip(ranked, scores[order].tolist(), strict=True)))


@dataclass(frozen=True)
class ForestImportance(_Selector):
    """Keeps the candidates whose Gini importance in a random forest is above a limit."""

    trees: int = 500
    above: float = 0.05

    def __call__(self, data: Dataset, seed: int) -> Selection:
        forest = RandomForestClassifier(self.trees, random_state=seed).fit(*self._sample(data, seed))
        importance = forest.feature_importances_
        return self._selection(importance, importance > self.above)


@dataclass(frozen=True)
class BoostedRanking(_Selector):
    """Ranks all candidates by their mean XGBoost importance over fits on 70% of the rows. `Method.top` cuts them."""

    repeats: int = 100

    def __call__(self, data: Dataset, seed: int) -> Selection:
        rows, died, weights = self._sample(data, seed)
        importance = np.zeros(len(self.candidates))
        splits = StratifiedShuffleSplit(self.repeats, train_size=0.7, random_state=seed).split(rows, died)
        for repeat, (training, _) in enumerate(splits):
            booster = XGBClassifier(
                n_estimators=150,
                max_depth=4,
                learning_rate=0.2,
                reg_alpha=1,
                subsample=0.9,
                colsample_bytree=0.9,
                random_state=seed + repeat,
                n_jobs=1,
            )
            booster.fit(rows[training], died[training], sample_weight=weights[training])
            importance += np.nan_to_num(booster.feature_importances_)
        return self._selection(importance / self.repeats, np.ones(len(importance), dtype=bool))


@dataclass(frozen=True)
class Lasso(_Selector):
    """Keeps the candidates that survive the L1 penalty with the least cross-validated log loss."""

    def __call__(self, data: Dataset, seed: int) -> Selection:
        sample = self._sample(data, seed)
        splits = StratifiedKFold(5, shuffle=True, random_state=seed).split(sample.rows, sample.died)
        folds = [(sample.take(training), sample.take(test)) for training, test in splits]

        def fit(c: float, training: Sample) -> LogisticRegression:
            lasso = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", intercept_scaling=10, random_state=seed)
            return lasso.fit(*training)

        def loss(c: float) -> float:
            total = 0.0
            for training, test in folds:
                total += log_loss(test.died, fit(c, training).predict_proba(test.rows), sample_weight=test.weights)
            return total

        best = min(np.geomspace(5, 2000, 10) / len(sample.rows), key=loss)
        sizes = np.abs(fit(best, sample).coef_[0])
        return self._selection(sizes, sizes > 0)


@dataclass(frozen=True)
class Boruta(_Selector):
    """Keeps the candidates that a random forest finds more important than shuffled copies."""

    rounds: int = 40

    def __call__(self, data: Dataset, seed: int) -> Selection:
        rows, died, weights = self._sample(data, seed)
        # Boruta takes no weights, so rows are thinned in proportion to theirs.
        is_used = np.random.default_rng(seed).random(len(rows)) < weights / np.quantile(weights, 0.9)
        forest = RandomForestClassifier(max_depth=5, random_state=seed)
        search = BorutaPy(forest, n_estimators=60, max_iter=self.rounds, random_state=seed)
        # It warns about the means of inputs that it has already rejected.
        with warnings.catch_warnings(action="ignore"):
            search.fit(rows[is_used], died[is_used])
        return self._selection(np.nan_to_num(search.importance_history_).mean(axis=0), search.support_)


@dataclass(frozen=True)
class SubsetSearch(_Selector):
    """Tries LightGBM on random subsets, and keeps the one with the highest mean AUROC less its standard deviation."""

    trials: int = 120
    largest: int = 10

    def __call__(self, data: Dataset, seed: int) -> Selection:
        rows = feature_matrix(data, self.candidates)
        weights = site_weights(data, self.candidates)
        splits = _splits_within_and_across_sites(data, seed)

        def merit(subset: list[int]) -> float:
            areas = []
            for training, test in splits:
                booster = LightGbm(seed, trees=60, rate=0.1)
                booster.fit(rows[training][:, subset], data.died[training], weights[training])
                areas.append(auroc(data.died[test], booster.predict(rows[test][:, subset])))
            return float(np.mean(areas) - np.std(areas))

        random = np.random.default_rng(seed)
        width = len(self.candidates)
        sizes = random.integers(min(2, width), min(self.largest, width) + 1, self.trials)
        subsets = [sorted(random.choice(width, size, replace=False).tolist()) for size in sizes]
        merits = np.array([merit(subset) for subset in subsets])
        # An input's score is how much better than the average subset those that hold it did.
        is_member = np.array([np.isin(np.arange(width), subset) for subset in subsets])
        scores = (merits - merits.mean()) @ is_member / np.maximum(is_member.sum(axis=0), 1)
        return self._selection(scores, is_member[merits.argmax()])


def _splits_within_and_across_sites(data: Dataset, seed: int) -> list[tuple[Rows, Rows]]:
    """Return three folds, and a split from each of the two largest sites to the other if both have enough events."""
    splits = list(StratifiedKFold(3, shuffle=True, random_state=seed).split(data.died, data.died))
    largest = [np.flatnonzero(data.site == site) for site in data.sites[:2]]
    if len(largest) == 2 and all(smaller_class(data.died[rows]) >= FEWEST_EVENTS for rows in largest):
        first, second = largest
        splits += [(first, second), (second, first)]
    return splits
