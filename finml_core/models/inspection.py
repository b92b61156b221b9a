"""Model inspection: permutation importance, partial dependence, tree nodes and tuning results."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import NumberParameter
from finml_core.models.compare import ModelComparison
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.fit import TrainedModel, train_model
from finml_core.models.standard_errors import estimate_clustered_mean, estimate_mean_by_date
from finml_core.models.tasks.task import Task
from finml_core.models.training import predict_in_batches
from finml_core.progress import track_progress
from finml_core.stats.inference import TTestResult, adjust_pvalues_holm, sample_row_indices

LEVELS = NumberParameter("levels", "Levels to draw", 3, 1, 5)
_MAX_PREDICTIONS = 100_000  # for one table of permutation importance
MAX_IMPORTANCE_INPUTS = 250
_MAX_SHUFFLES = 5
_MAX_GRID_POINTS = 20
_AVERAGED_ROWS = 500


@dataclass(frozen=True, eq=False)
class PermutationImportance:
    """The increase in test loss when each input is shuffled.

    Attributes
    ----------
    table
        By input, largest first: the ``rise`` as a share of the model's loss, its 95% ``margin``,
        and a ``p_value`` with Holm's correction.
    rows
        Number of test rows used.
    notes
        Caveats.
    """

    table: pd.DataFrame
    rows: int
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class PartialDependence:
    """The mean prediction as a function of one input.

    Attributes
    ----------
    curves
        Indexed by the input's value: the mean prediction, or a probability per class. Of two
        classes, only the second has a column.
    is_numeric
        Whether the input is numeric, as opposed to categorical.
    is_probability
        Whether the curves are probabilities.
    """

    curves: pd.DataFrame
    is_numeric: bool
    is_probability: bool


@dataclass(frozen=True, eq=False)
class TreeNodes:
    """The top levels of a decision tree.

    Attributes
    ----------
    nodes
        Parents before children: ``parent`` (−1 for the root), ``branch`` (the edge label),
        ``feature`` and ``threshold`` (of a split), ``rows``, ``value`` (the mean prediction, or
        the probability of ``outcome``) and ``cut`` (whether its children are omitted).
    target
        Name of the target.
    depth, leaf_count
        Of the whole tree.
    """

    nodes: pd.DataFrame
    target: str
    depth: int
    leaf_count: int


def list_inputs(task: Task, spec: ModelSpec) -> list[str]:
    """Return the names of the model's auxiliary inputs and of the task's features."""
    return list(dict.fromkeys([*spec.required_inputs, *task.features.columns]))


def permutation_importance(
    task: Task, model: Any, *, seed: int = 0, **options: Any
) -> PermutationImportance:
    """Measure how the last fold's test loss rises when one input is shuffled.

    scikit-learn's function of this name gives no loss by row, which the standard errors need.

    Parameters
    ----------
    task
        The result of ``forecast_task`` or ``table_task``.
    model
        A catalogue key or a scikit-learn estimator. It is fitted to the last fold's training rows.
    seed
        Seed of the permutations.
    **options
        As for ``train_model``.

    Returns
    -------
    PermutationImportance
        The intervals reflect sampling error in the test rows, but not in the training rows.
    """
    trained = train_model(task, model, on="last_fold", **options)
    inputs, test_indices = list_inputs(trained.task, trained.spec), task.folds[-1].test
    rng = np.random.default_rng(seed)
    if len(inputs) > MAX_IMPORTANCE_INPUTS:
        raise InputError(
            f"Importance takes at most {MAX_IMPORTANCE_INPUTS} features, not {len(inputs):,}."
        )
    rows = np.sort(
        test_indices[sample_row_indices(len(test_indices), _MAX_PREDICTIONS // len(inputs), rng)]
    )
    shuffle_count = min(_MAX_SHUFFLES, _MAX_PREDICTIONS // (len(inputs) * len(rows)))
    base_losses = task.compute_losses(rows, trained.predict_rows(rows))
    if not base_losses.mean() > 0:
        raise InputError("The model makes no error on these rows. Look for a copy of the target.")

    tests, repeated_rows = {}, np.tile(rows, shuffle_count)
    for name in track_progress(inputs):
        permuted_rows = np.concatenate([rng.permutation(rows) for _ in range(shuffle_count)])
        values = _get_input_values(trained, name).iloc[permuted_rows]
        predicted = _predict_with_replaced_input(trained, repeated_rows, name, values)
        losses = task.compute_losses(repeated_rows, predicted)
        increase = losses.reshape(shuffle_count, -1) - base_losses
        # Rounding error depends on the batch size, and would test as significant.
        increase[np.abs(increase) <= 1e-5 * base_losses] = 0.0
        share = increase.mean(axis=0) / base_losses.mean()
        if task.fold_groups is not None:
            tests[name] = estimate_clustered_mean(share, task.fold_groups[rows])
        elif task.period is None or task.known_at is None:
            standard_error = cast(float, pd.Series(share).sem())
            tests[name] = TTestResult(share.mean(), standard_error, len(share) - 1)
        else:
            tests[name] = estimate_mean_by_date(share, task.period[rows], task.known_at[rows])
    table = pd.DataFrame(
        [(test.mean, test.margin, test.p_above_zero) for test in tests.values()],
        pd.Index(inputs, name="feature"),
        ["rise", "margin", "p_value"],
    )
    table["p_value"] = adjust_pvalues_holm(table["p_value"])
    notes = ["Features that move together can stand in for each other, which blurs their ranks."]
    if task.preprocessing.get("lags"):
        notes.append("Only each feature's latest value is shuffled. Its lags stay as they were.")
    if len(rows) < len(test_indices):
        notes.append(
            f"Importance uses a sample of {len(rows):,} of {len(test_indices):,} unseen rows."
        )
    table = table.sort_values("rise", ascending=False, kind="stable")
    return PermutationImportance(table, len(rows), tuple(notes))


def partial_dependence(trained: TrainedModel, feature: str, *, seed: int = 0) -> PartialDependence:
    """Compute the mean prediction when one input is set to a fixed value in every row.

    Parameters
    ----------
    trained
        The result of ``train_model``.
    feature
        Name of the input. Numbers take up to 20 quantiles from 2.5% to 97.5%, and categories their
        20 most frequent levels.
    seed
        Seed of the sample of 500 rows that is averaged.

    Returns
    -------
    PartialDependence
        In the target's units, or as probabilities.
    """
    if feature not in (inputs := list_inputs(trained.task, trained.spec)):
        raise InputError(f"There is no feature {feature!r} among {format_list(inputs)}.")
    if feature in trained.task.text_columns:
        raise InputError(f"{feature} holds free text, which has no scale. Use rank_terms.")
    task, values = trained.task, _get_input_values(trained, feature).dropna()
    if values.empty:
        raise InputError(f"{feature} has no values. Choose another feature.")
    is_numeric = values.dtype.kind in "fiuM"
    if not is_numeric:
        counts = values.value_counts()
        grid = pd.Series(counts.index[counts > 0][:_MAX_GRID_POINTS])
    elif values.nunique() <= _MAX_GRID_POINTS:
        grid = values.drop_duplicates().sort_values()
    else:
        shares = np.linspace(0.025, 0.975, _MAX_GRID_POINTS)
        grid = values.quantile(shares, interpolation="nearest").drop_duplicates()
    rows = sample_row_indices(len(task.target), _AVERAGED_ROWS, seed)
    predicted = _predict_with_replaced_input(
        trained, np.tile(rows, len(grid)), feature, grid.repeat(len(rows))
    )
    means = predicted.reshape(len(grid), len(rows), -1).mean(axis=1)
    curves = pd.DataFrame(means, pd.Index(grid, name=feature), list(task.classes or [task.name]))
    curves = curves.iloc[:, 1:] if len(curves.columns) == 2 else curves
    return PartialDependence(curves, is_numeric, task.classes is not None)


def tree_nodes(trained: TrainedModel, *, levels: int = 3) -> TreeNodes:
    """List the top nodes of a decision tree.

    Parameters
    ----------
    trained
        The result of ``train_model(task, "tree")``.
    levels
        Number of levels of splits, from 1 to 5.

    Returns
    -------
    TreeNodes
        Thresholds are in the features' units before scaling.
    """
    levels, rows = LEVELS.check(levels), trained.rows
    centers, scales = trained.preprocessor.get_scaling()
    if (tree := getattr(trained.fitted.estimator, "tree_", None)) is None:
        raise InputError(f"{trained.spec.label} is not a single tree. Train 'tree'.")
    predicted, classes = trained.fitted.predict(rows), trained.task.classes
    nodes: list[dict[str, object]] = []

    def visit_node(node: int, node_rows: np.ndarray, parent: int, branch: str, level: int) -> None:
        mean = np.atleast_1d(predicted[node_rows].mean(axis=0))
        class_index = 1 if len(mean) == 2 else int(mean.argmax())
        is_split, index = tree.children_left[node] >= 0, len(nodes)
        nodes.append(
            {"parent": parent, "branch": branch, "feature": "", "threshold": np.nan}
            | {
                "rows": len(node_rows),
                "value": mean[class_index],
                "cut": is_split and level == levels,
            }
            | {"outcome": classes[class_index] if classes else ""}
        )
        if not is_split or level == levels:
            return
        column = tree.feature[node]
        scale, center = scales[column], centers[column]
        nodes[index]["feature"] = rows.names[column]
        branch_labels = ("no", "yes")
        if not np.isin((rows.x[:, column] * scale + center).round(5), (0, 1)).all():
            nodes[index]["threshold"] = tree.threshold[node] * scale + center
            branch_labels = ("≤", ">")
        # scikit-learn compares single-precision values with double-precision thresholds.
        goes_left = (
            rows.x[node_rows, column].astype(np.float32).astype(float) <= tree.threshold[node]
        )
        children = (tree.children_left[node], tree.children_right[node])
        for child, mask, label in zip(
            children, (goes_left, ~goes_left), branch_labels, strict=True
        ):
            visit_node(child, node_rows[mask], index, label, level + 1)

    visit_node(0, np.arange(len(rows)), -1, "", 0)
    return TreeNodes(
        pd.DataFrame(nodes), trained.task.name, int(tree.max_depth), int(tree.n_leaves)
    )


def _get_input_values(trained: TrainedModel, name: str) -> pd.Series:
    task = trained.task
    if name not in task.features:
        return pd.Series(task.auxiliary[name])
    peer_values = trained.preprocessor.peer_values
    return (
        task.features[name] if peer_values is None else peer_values.get(name, task.features[name])
    )


def _predict_with_replaced_input(
    trained: TrainedModel, rows: np.ndarray, name: str, values: pd.Series
) -> np.ndarray:
    """Predict the task's ``rows`` with the input ``name`` replaced by ``values``."""
    features = trained.preprocessor.select_features(trained.task, rows).copy()
    auxiliary = {key: trained.task.auxiliary[key][rows] for key in trained.auxiliary_names}
    if name in auxiliary:
        auxiliary[name] = values.to_numpy()
    if name in features:
        features[name] = values.array
    return predict_in_batches(
        trained.fitted, trained.preprocessor.transform(features, auxiliary, rows)
    )


@dataclass(frozen=True, eq=False)
class TuningResult:
    """The hyperparameters of one model across folds.

    Attributes
    ----------
    surface
        Each candidate's validation loss over its fold's best, minus 1, averaged over folds. It is
        indexed by the one or two most influential parameters, with the others at their best. None
        if there was no search.
    fitted_params
        Folds × the values that were selected from the data.
    is_searchable
        Whether the model has a parameter grid.
    """

    surface: pd.Series | None
    fitted_params: pd.DataFrame
    is_searchable: bool


def tuning_results(contest: ModelComparison, model: str) -> TuningResult:
    """Summarise how one model was tuned within each fold's training rows.

    Parameters
    ----------
    contest
        The result of ``compare_models``.
    model
        Key of one of its models.

    Returns
    -------
    TuningResult
        The selected values, and the loss surface of any search.
    """
    if model not in contest.fits:
        raise InputError(
            f"{model!r} is not in this comparison, which has {format_list(contest.fits)}."
        )
    fit = contest.fits[model]
    if (spec := fit.spec) is None:
        raise InputError(f"{fit.label} was not fitted here, so its tuning is unknown.")
    labels = {param.key: param.label for param in spec.params}

    def get_label(key: str) -> str:
        return labels.get(key, key.replace("_", " ").capitalize())

    folds = pd.RangeIndex(1, len(fit.fitted_params) + 1, name="Fold")
    fitted_params = pd.DataFrame([dict(params) for params in fit.fitted_params], folds).rename(
        columns=get_label
    )
    surface = None if fit.trials is None else _compute_loss_surface(fit.trials)
    if surface is not None:
        surface.index.names = [get_label(str(key)) for key in surface.index.names]
    return TuningResult(surface, fitted_params, bool(spec.grid))


def _compute_loss_surface(trials: pd.DataFrame) -> pd.Series | None:
    if trials.empty:
        return None
    trials = trials[np.isfinite(trials["loss"]) & (trials["loss"] > 0)]
    options = trials.drop(columns=["fold", "loss"])
    varied = [key for key, values in options.items() if values.nunique(dropna=False) > 1]
    if not varied:
        return None
    # Losses vary more between folds than between candidates, so normalise within each fold.
    excess = trials["loss"] / trials.groupby("fold")["loss"].transform("min") - 1
    means = excess.groupby([options[key] for key in varied], dropna=False).mean()
    loss_range = {key: np.ptp(means.groupby(level=key, dropna=False).min()) for key in varied}
    top_keys = sorted(varied, key=lambda key: -loss_range[key])[:2]
    return means.groupby(level=top_keys, dropna=False).min().rename("excess_loss")
