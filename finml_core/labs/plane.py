"""Binary classification data with two features, and a grid on which to plot predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.models.dataset import Dataset

GRID_SIZE = 70  # points along each side


@dataclass(frozen=True, eq=False)
class PlaneData:
    """Standardized rows for a model, with their coordinates in the features' original units.

    Attributes
    ----------
    train, test
        Standardized rows.
    grid
        Standardized grid points without labels; x varies fastest.
    points
        The training rows in original units.
    grid_x, grid_y
        The grid's coordinates in original units, named after the features.
    classes
        The names of classes 0 and 1.
    logarithmic
        Whether the features were logged before standardizing.
    """

    train: Dataset
    test: Dataset
    grid: Dataset
    points: pd.DataFrame
    grid_x: pd.Index
    grid_y: pd.Index
    classes: tuple[str, str]
    logarithmic: bool


def split_plane(
    features: pd.DataFrame,
    codes: np.ndarray,
    n_train: int,
    *,
    classes: tuple[str, str] = ("Repaid", "Defaulted"),
    logarithmic: bool = False,
    seed: int = 0,
) -> PlaneData:
    """Train on the first ``n_train`` rows, which alone set the scaler and the grid."""
    from sklearn.preprocessing import StandardScaler

    values = np.log(features.to_numpy(float)) if logarithmic else features.to_numpy(float)
    train_values, names = values[:n_train], tuple(features.columns)
    scaler = StandardScaler().fit(train_values)
    margin = 0.04 * np.ptp(train_values, axis=0)
    coordinates = np.linspace(
        train_values.min(axis=0) - margin, train_values.max(axis=0) + margin, GRID_SIZE
    ).T

    def make_dataset(x: np.ndarray, y: np.ndarray) -> Dataset:
        return Dataset(scaler.transform(x), y, names, names, 2, seed)

    grid_x, grid_y = np.exp(coordinates) if logarithmic else coordinates
    return PlaneData(
        make_dataset(train_values, codes[:n_train]),
        make_dataset(values[n_train:], codes[n_train:]),
        make_dataset(np.dstack(np.meshgrid(*coordinates)).reshape(-1, 2), codes[:0]),
        features.iloc[:n_train],
        pd.Index(grid_x, name=names[0]),
        pd.Index(grid_y, name=names[1]),
        classes,
        logarithmic,
    )


def compute_mcnemar_p_value(errors: np.ndarray, baseline_errors: np.ndarray) -> float:
    """Test whether two error masks on the same rows have equal rates (McNemar, exact)."""
    from scipy.stats import binomtest

    discordant_count = int((errors != baseline_errors).sum())
    if not discordant_count:
        return 1.0
    return float(binomtest(int((errors & ~baseline_errors).sum()), discordant_count).pvalue)
