"""Class rebalancing, and the correction of the probabilities that it distorts."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from finml_core.errors import InputError
from finml_core.models.dataset import Dataset
from finml_core.models.tasks.preprocessing_options import BALANCE
from finml_core.stats.splits import MIN_TRAINING_ROWS, Fold, rank_for_stratification

_BLOCK_COUNT = 6
_SMOTE_NEIGHBORS = 5
_MAX_SMOTE_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class RebalancedSample:
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None  # with a mean of 1
    source_indices: np.ndarray  # each row's index in the input, or -1 if synthetic


def rebalance_classes(
    x: np.ndarray, y: np.ndarray, method: str = "smote", *, seed: int = 0
) -> RebalancedSample:
    """Give each class the same total weight. Original rows keep their order, and come first.

    SMOTE skips a class of one row, which has no neighbour.
    """
    method, x, y = BALANCE.check(method), np.asarray(x), np.asarray(y)
    if x.ndim != 2 or y.shape != x.shape[:1] or not len(y):
        raise InputError(
            f"x has shape {x.shape} and y {y.shape}. Give rows × columns, and a class for each row."
        )
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    indices = np.arange(len(y))
    if method == "weights":
        return RebalancedSample(x, y, (len(y) / len(classes) / counts)[codes], indices)
    if method == "downsample":
        rng = np.random.default_rng(seed)
        samples = [
            rng.choice(indices[y == label], counts.min(), replace=False) for label in classes
        ]
        indices = np.sort(np.concatenate(samples))
        return RebalancedSample(x[indices], y[indices], None, indices)
    is_minority = (counts > 1) & (counts < counts.max())
    if method == "none" or not is_minority.any():
        return RebalancedSample(x, y, None, indices)
    from imblearn.over_sampling import SMOTE

    smote = SMOTE(
        sampling_strategy=dict.fromkeys(classes[is_minority], counts.max()),
        k_neighbors=min(_SMOTE_NEIGHBORS, int(counts[is_minority].min()) - 1),
        random_state=seed,
    )
    x, y = smote.fit_resample(x, y)
    return RebalancedSample(x, y, None, np.r_[indices, np.full(len(y) - len(indices), -1)])


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockedDataset(Dataset):
    """Splits keep each block whole, so a synthetic row is never separated from its parents."""

    blocks: np.ndarray

    def take(self, indices: np.ndarray | slice) -> Self:
        return replace(super().take(indices), blocks=self.blocks[indices])

    def make_inner_splits(self, count: int = 3) -> tuple[Fold, ...]:
        blocks = np.unique(self.blocks)
        parts = (
            [blocks[-1:]]
            if count == 1
            else np.array_split(blocks, count + self.is_dated)[self.is_dated :]
        )
        folds = []
        for part in filter(len, parts):
            is_test = np.isin(self.blocks, part)
            is_train = ~is_test
            if self.period is not None and self.known_at is not None:
                is_train &= self.known_at < self.period[is_test].min()
            if is_train.sum() >= MIN_TRAINING_ROWS and np.ptp(self.y[is_train]) > 0:
                folds.append(Fold(np.flatnonzero(is_train), np.flatnonzero(is_test)))
        return tuple(folds)


def rebalance_dataset(dataset: Dataset, method: str) -> Dataset:
    if method == "smote":
        return _apply_smote_by_block(dataset)
    balanced = rebalance_classes(dataset.x, dataset.y, method, seed=dataset.seed)
    return (
        replace(dataset, weights=balanced.weights)
        if method == "weights"
        else dataset.take(balanced.source_indices)
    )


def compute_class_shares(dataset: Dataset) -> np.ndarray:
    totals = np.bincount(dataset.y, dataset.weights, dataset.n_classes)
    return totals / totals.sum()


def shift_odds(probabilities: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Apply Bayes' rule for new base rates. ``factors`` are new over old rates, by class."""
    shifted = probabilities * factors
    return shifted / shifted.sum(axis=1, keepdims=True)


def _apply_smote_by_block(dataset: Dataset) -> Dataset:
    if len(dataset) > _MAX_SMOTE_ROWS:
        raise InputError(
            f"SMOTE takes at most {_MAX_SMOTE_ROWS:,} training rows, not {len(dataset):,}. "
            "Use class weights or downsampling."
        )
    if dataset.period is None:
        rng = np.random.default_rng(dataset.seed)
        ranks = rank_for_stratification(len(dataset), dataset.y, dataset.fold_groups, rng)
        blocks = ranks % _BLOCK_COUNT
    else:
        blocks = dataset.period.searchsorted(dataset.period) * _BLOCK_COUNT // len(dataset)

    parts: list[dict[str, np.ndarray]] = []
    for block in np.unique(blocks):
        original = parents = dataset.take(np.flatnonzero(blocks == block))
        x, y = original.x, original.y
        if original.period is not None and original.known_at is not None:
            # Synthetic rows take the block's last date, by which their parents must be known.
            parents = original.take(np.flatnonzero(original.known_at <= original.period[-1]))
        if len(parents):
            balanced = rebalance_classes(parents.x, parents.y, "smote", seed=dataset.seed)
            x, y = np.r_[x, balanced.x[len(parents) :]], np.r_[y, balanced.y[len(parents) :]]
        parts.append({"x": x, "y": y, "blocks": np.full(len(y), block)})
        if original.period is not None and original.known_at is not None:
            dates = np.full(len(y) - len(original), original.period[-1])
            parts[-1]["period"] = np.r_[original.period, dates]
            parts[-1]["known_at"] = np.r_[original.known_at, dates]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    attributes: dict[str, Any] = {
        field.name: getattr(dataset, field.name) for field in fields(Dataset)
    }
    attributes["fold_groups"] = None  # the blocks already keep each group whole
    return BlockedDataset(**{**attributes, **joined})
