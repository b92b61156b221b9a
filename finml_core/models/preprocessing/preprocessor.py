"""Fit and apply the preprocessing of a task: imputation, encoding, scaling, selection and PCA.

scikit-learn's ``ColumnTransformer`` takes 1.1 to 4.5 times as long per fold on the bundled
samples, and preprocessing is half the cost of a linear model.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import Parameter
from finml_core.models.dataset import Dataset, slice_if_contiguous
from finml_core.models.preprocessing.columns import (
    CleanedFeatures,
    DesignColumn,
    DesignMatrixBuilder,
    score_feature,
    select_top_indices,
)
from finml_core.models.preprocessing.lags import LagBuilder, can_lag
from finml_core.models.preprocessing.table_dataset import TableDataset
from finml_core.models.preprocessing.text import MAX_INDICATORS, TextEncoder, fit_text_encoder
from finml_core.models.tasks.preprocessing_options import PREPROCESSING
from finml_core.models.tasks.task import Task
from finml_core.stats.scaling import compute_center_and_scale

_MAX_FLOAT64_CELLS = 2_000_000  # a larger design matrix is float32
_MAX_CELLS = 250_000_000
# These options add, remove or combine columns, so a model cannot read the raw features instead.
_COLUMN_OPTIONS = ("lags", "date_parts", "select", "pca", "ratios", "interactions")


def list_preprocessing_parameters(task: Task) -> tuple[Parameter, ...]:
    """Return the preprocessing parameters that can affect ``task``."""
    numeric_count = sum(dtype.kind in "fiub" for dtype in task.features.dtypes)
    category_count = task.features.shape[1] - numeric_count - len(task.text_columns)
    is_applicable = {
        **dict.fromkeys(["encode", "rare"], category_count > 0),
        **dict.fromkeys(["scale", "select", "pca"], numeric_count + category_count > 0),
        **dict.fromkeys(["impute", "mark_gaps", "winsorise", "bins", "logs"], numeric_count > 0),
        **dict.fromkeys(["ratios", "interactions"], numeric_count > 1),
        "lags": numeric_count > 0 and can_lag(task),
        "date_parts": task.dates is not None,
        "balance": bool(task.classes),
    }
    return tuple(param for param in PREPROCESSING.params if is_applicable.get(param.key, True))


def resolve_preprocessing_options(task: Task) -> dict[str, Any]:
    """Return every option's value. Raise ``InputError`` if ``task`` cannot support one."""
    options = PREPROCESSING.resolve_options(task.preprocessing)
    requirements = {
        "balance": "a target with classes",
        "date_parts": "rows with dates",
        "lags": "numeric features, and one row per date and entity",
    }
    for key, requirement in requirements.items():
        if key in task.preprocessing and all(
            param.key != key for param in list_preprocessing_parameters(task)
        ):
            raise InputError(
                f"{key}={options[key]!r} needs {requirement}. Leave it out for {task.name}."
            )
    if options["balance"] == "smote" and (names := task.text_columns):
        raise InputError(
            f"SMOTE cannot interpolate the free text in {format_list(names)}. "
            "Use class weights or downsampling."
        )
    return options


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Preprocessing that was fitted to one set of training rows."""

    names: tuple[str, ...]  # by output column, as are the next two
    families: tuple[str, ...]
    sources: tuple[str, ...]  # the feature behind the column; of a pair, the first
    n_classes: int
    features: tuple[str, ...]  # the required input columns
    lag_builder: LagBuilder | None
    cleaners: Mapping[str, tuple[str, Callable[[pd.Series], np.ndarray]]]
    columns: tuple[DesignColumn, ...]  # before any PCA, as are the next two
    centers: np.ndarray  # x = (raw − center) / scale
    scales: np.ndarray
    dtype: type
    pca: Any = None
    text_encoder: TextEncoder | None = None  # its indicators follow the columns and any PCA
    peer_values: pd.DataFrame | None = None  # by row of the task, from these training rows
    keeps_features: bool = False  # whether a dataset refers to its raw features

    def select_features(self, task: Task, indices: np.ndarray) -> pd.DataFrame:
        """Return the task's rows at ``indices``, with this fit's peer comparisons."""
        return _select_features(task, indices, self.peer_values)

    def transform(
        self,
        features: pd.DataFrame,
        auxiliary: Mapping[str, np.ndarray],
        indices: np.ndarray | None = None,
    ) -> Dataset:
        """Transform ``features``. ``indices`` locates them in the task, if they are its rows."""
        if missing := [name for name in self.features if name not in features.columns]:
            raise InputError(f"The rows lack {format_list(missing)}, which the model requires.")
        if self.lag_builder:
            features = self.lag_builder.add_columns(features, indices)
        cleaned = {key: clean(features[name]) for key, (name, clean) in self.cleaners.items()}
        x = self.build_matrix(cleaned, len(features))
        tfidf = self.text_encoder.transform(features) if self.text_encoder else None
        dataset = self.make_dataset(x, tfidf, features, np.arange(len(features)))
        return replace(dataset, auxiliary=auxiliary)

    def make_dataset(
        self, x: np.ndarray, tfidf: Any, features: pd.DataFrame, feature_rows: np.ndarray
    ) -> Dataset:
        """Assemble a dataset without a target. ``feature_rows`` locates ``x`` in ``features``."""
        if self.text_encoder:
            indicators = self.text_encoder.make_indicators(tfidf)
            extras = {"tfidf": tfidf, "indicator_count": indicators.shape[1]}
            x = np.hstack([x, indicators], dtype=self.dtype)
        elif self.keeps_features:
            extras = {"features": features, "feature_rows": feature_rows}
        else:
            return Dataset(x, np.empty(0), self.names, self.families, self.n_classes)
        return TableDataset(x, np.empty(0), self.names, self.families, self.n_classes, **extras)

    def build_matrix(self, cleaned: CleanedFeatures, row_count: int) -> np.ndarray:
        x: np.ndarray = np.empty((row_count, len(self.columns)), self.dtype, order="F")
        for index, column in enumerate(self.columns):
            np.subtract(column(cleaned), self.centers[index], out=x[:, index])
        x /= self.scales.astype(self.dtype)
        return self.pca.transform(x) if self.pca else x

    def get_scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each output column's centre and scale: 0 and 1 for principal components."""
        centers, scales = np.zeros(len(self.names)), np.ones(len(self.names))
        if not self.pca:
            centers[: len(self.columns)], scales[: len(self.columns)] = self.centers, self.scales
        return centers, scales

    def list_reference_levels(self) -> list[str]:
        """Return, by output column, the omitted level or bin of an indicator, or else ""."""
        levels = [] if self.pca else [column.reference for column in self.columns]
        return levels + [""] * (len(self.names) - len(levels))


def fit_preprocessor(task: Task, train: np.ndarray) -> tuple[Preprocessor, Dataset]:
    """Fit to the rows at the indices ``train``, and transform them. Classes are not rebalanced."""
    options, n_classes = resolve_preprocessing_options(task), len(task.classes or ())
    peer_values = None
    if task.source is not None:
        is_dated = task.dates is not None
        peer_values = task.source.refit_peer_columns(task.features, train, is_dated=is_dated)
    frame, text_columns = _select_features(task, train, peer_values), task.text_columns
    y, lag_builder = task.target.to_numpy()[train], None
    if options["lags"] or options["date_parts"]:
        _check_size(len(train), frame.shape[1] * (1 + options["lags"]))
        lag_builder = LagBuilder.from_task(task, options["lags"], date_parts=options["date_parts"])
        frame = lag_builder.add_columns(frame, train)
    builder = DesignMatrixBuilder(
        frame.drop(columns=text_columns) if text_columns else frame, y, n_classes, options
    )
    columns, cleaned = builder.columns, builder.cleaned
    if options["select"]:
        scores = [score_feature(column(cleaned), y, n_classes) for column in columns]
        columns = [columns[index] for index in select_top_indices(scores, options["select"])]
    _check_size(len(train), len(columns))

    centers, scales = np.zeros(len(columns)), np.ones(len(columns))
    for index, column in enumerate(columns):
        if not column.is_indicator:
            values = column(cleaned)
            centers[index], scales[index] = compute_center_and_scale(values, options["scale"])
    width = len(columns) + MAX_INDICATORS * bool(text_columns)
    lag_sources = lag_builder.sources if lag_builder else {}
    sources = tuple(lag_sources.get(column.source, column.source) for column in columns)
    preprocessor = Preprocessor(
        names=tuple(column.name for column in columns),
        families=tuple(task.families.get(source, source) for source in sources),
        sources=sources,
        n_classes=n_classes,
        features=tuple(task.features.columns),
        lag_builder=lag_builder,
        cleaners=builder.cleaners,
        columns=tuple(columns),
        centers=centers,
        scales=scales,
        dtype=np.float32 if len(train) * width > _MAX_FLOAT64_CELLS else np.float64,
        peer_values=peer_values,
        keeps_features=(
            task.kind == "table" and n_classes == 2 and not any(map(options.get, _COLUMN_OPTIONS))
        ),
    )
    x = preprocessor.build_matrix(cleaned, len(train))
    if options["pca"] and columns:
        from sklearn.decomposition import PCA

        # The covariance solver is fast on tall matrices, but inaccurate on unscaled columns.
        uses_covariance = len(x) > 10 * len(columns) and options["scale"] != "none"
        component_count = min(options["pca"], len(x) - 1, len(columns))
        pca = PCA(component_count, svd_solver="covariance_eigh" if uses_covariance else "full")
        x = pca.fit_transform(x)
        names = tuple(f"PC{index + 1}" for index in range(component_count))
        preprocessor = replace(preprocessor, names=names, families=names, sources=names, pca=pca)
    tfidf = None
    if text_columns:
        text_encoder, tfidf = fit_text_encoder(frame[text_columns], y, n_classes)
        preprocessor = _add_text_encoder(preprocessor, text_encoder)
    period, known_at, groups = (
        None if values is None else values[train]
        for values in (task.period, task.known_at, task.fold_groups)
    )
    # A reference to the task's own frame keeps the cached folds from holding a copy each.
    features = (task.features, train) if peer_values is None else (frame, np.arange(len(train)))
    dataset = preprocessor.make_dataset(x, tfidf, *features)
    return preprocessor, replace(
        dataset,
        y=y,
        seed=task.seed,
        period=period,
        known_at=known_at,
        fold_groups=groups,
        is_market=task.kind != "table",
    )


def _select_features(
    task: Task, indices: np.ndarray, peer_values: pd.DataFrame | None
) -> pd.DataFrame:
    features = task.features.iloc[slice_if_contiguous(indices)]
    if peer_values is None:
        return features
    return features.assign(**{str(name): peer_values[name].array[indices] for name in peer_values})


def _add_text_encoder(preprocessor: Preprocessor, encoder: TextEncoder) -> Preprocessor:
    terms = encoder.indicator_terms
    sources = tuple(column for column, _ in terms)
    return replace(
        preprocessor,
        names=(*preprocessor.names, *(f"{column} has “{term}”" for column, term in terms)),
        families=preprocessor.families + sources,
        sources=preprocessor.sources + sources,
        text_encoder=encoder,
    )


def _check_size(row_count: int, column_count: int) -> None:
    if row_count * column_count > _MAX_CELLS:
        raise InputError(
            f"{row_count:,} rows of {column_count:,} preprocessed columns are over the limit of "
            f"{_MAX_CELLS:,} values. Use fewer rows, features, lags or bins."
        )
