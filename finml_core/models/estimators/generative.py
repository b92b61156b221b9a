"""Generative classifiers: LDA, QDA and naive Bayes.

scikit-learn's LDA and QDA take no sample weights and 2.6 to 4 times as long on 20,000 × 20 values,
and its naive Bayes classifiers cannot mix densities across columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.estimators.text import TermWeights
from finml_core.models.estimators.wrappers import handle_degenerate_target
from finml_core.models.preprocessing.table_dataset import drop_term_indicators, get_tfidf
from finml_core.models.solvers.logistic import LogisticFit, compute_softmax, compute_total_loss
from finml_core.models.solvers.moments import compute_moments, iter_row_blocks

LogDensity = Callable[[np.ndarray], np.ndarray]  # rows to their log densities, classes × rows

_POOLINGS = (0.9, 0.7, 0.4, 0.0)  # the first is the default without validation rows
_KERNEL_BINS = 512
_CATEGORIES = 10
_TERM_SMOOTHING = 0.1  # a TF-IDF value is about a fifth of a count
_MIN_VARIANCE_SHARE = 1e-3  # within a class, as a share of the column's


@dataclass(frozen=True, eq=False)
class _BayesClassifier:
    classes_: np.ndarray
    priors: np.ndarray
    density: LogDensity

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        scores = np.hstack([self.density(x[block]) for block in iter_row_blocks(len(x))])
        return compute_softmax(scores + np.log(self.priors)[:, None]).T


@dataclass(frozen=True, eq=False)
class _ClassMoments:
    """Each class's moments, on columns standardised over all the rows."""

    labels: np.ndarray
    priors: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @property
    def pooled(self) -> np.ndarray:
        return np.tensordot(self.priors, self.covariances, 1)


def _compute_class_moments(dataset: Dataset) -> _ClassMoments:
    labels, overall = np.unique(dataset.y), compute_moments(dataset)
    parts = [compute_moments(dataset, np.flatnonzero(dataset.y == label)) for label in labels]
    center, scale = overall.mean[:-1], overall.scale
    return _ClassMoments(
        labels,
        np.array([part.weight / overall.weight for part in parts]),
        center,
        scale,
        np.array([(part.mean[:-1] - center) / scale for part in parts]),
        np.array([part.covariance[:-1, :-1] / np.outer(scale, scale) for part in parts]),
    )


def _shrink_covariance(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    return (1 - shrinkage) * covariance + shrinkage * np.eye(covariance.shape[-1])


def _fit_lda(dataset: Dataset, shrinkage: float) -> FittedEstimator:
    moments = _compute_class_moments(dataset)
    slopes = np.linalg.solve(_shrink_covariance(moments.pooled, shrinkage), moments.means.T).T
    intercepts = np.log(moments.priors) - (slopes * moments.means).sum(1) / 2
    if len(intercepts) == 2:
        slopes, intercepts = np.diff(slopes, axis=0), np.diff(intercepts)
    slopes = slopes / moments.scale
    return FittedEstimator(
        LogisticFit(slopes, intercepts - slopes @ moments.center, moments.labels)
    )


def _fit_qda(dataset: Dataset, pooling: float | None, shrinkage: float) -> FittedEstimator:
    if pooling is not None:
        return _build_qda(_compute_class_moments(dataset), pooling, shrinkage)
    # With rare dummies a class's own covariance is nearly singular.
    totals = np.zeros(len(_POOLINGS))
    for fold in dataset.make_inner_splits():
        moments = _compute_class_moments(dataset.take(fold.train))
        validation = dataset.take(fold.test)
        totals += [
            compute_total_loss(_build_qda(moments, share, shrinkage), validation)
            for share in _POOLINGS
        ]
    best = _POOLINGS[totals.argmin()]
    return replace(_fit_qda(dataset, best, shrinkage), fitted_params={"pooling": best})


def _build_qda(moments: _ClassMoments, pooling: float, shrinkage: float) -> FittedEstimator:
    blended = (1 - pooling) * moments.covariances + pooling * moments.pooled
    whiteners = np.linalg.inv(np.linalg.cholesky(_shrink_covariance(blended, shrinkage)))
    log_normalizers = np.log(np.diagonal(whiteners, axis1=1, axis2=2)).sum(1)

    def compute_log_density(x: np.ndarray) -> np.ndarray:
        standardized = ((x - moments.center) / moments.scale).T
        distances = whiteners @ (standardized - moments.means[:, :, None])
        return log_normalizers[:, None] - (distances**2).sum(1) / 2

    return FittedEstimator(_BayesClassifier(moments.labels, moments.priors, compute_log_density))


def _fit_naive_bayes(dataset: Dataset, density: str) -> FittedEstimator:
    labels, codes = np.unique(dataset.y, return_inverse=True)
    weights = 1.0 if dataset.weights is None else dataset.weights / dataset.weights.mean()
    class_weights = (codes == np.arange(len(labels))[:, None]) * weights
    parts = {}
    for column in range(dataset.x.shape[1]):
        values = dataset.x[:, column].astype(float)
        low, high = values.min(), values.max()
        if ((values > low) & (values < high)).any():
            parts[column] = _DENSITIES[density](values, class_weights)
        elif low < high:  # A Gaussian density of a rare dummy would dominate the posterior.
            parts[column] = _fit_histogram(np.array([(low + high) / 2]), values, class_weights)

    def compute_log_density(x: np.ndarray) -> np.ndarray:
        terms = (part(x[:, column]) for column, part in parts.items())
        return sum(terms, np.zeros((len(labels), len(x))))

    return FittedEstimator(
        _BayesClassifier(labels, class_weights.sum(1) / len(dataset), compute_log_density)
    )


@handle_degenerate_target
def _fit_text_naive_bayes(dataset: Dataset, density: str) -> FittedEstimator:
    """Multiply the multinomial likelihood of the terms by the densities of the other columns."""
    from sklearn.naive_bayes import MultinomialNB

    model = MultinomialNB(alpha=_TERM_SMOOTHING).fit(get_tfidf(dataset), dataset.y, dataset.weights)
    compute_log_density = _fit_naive_bayes(drop_term_indicators(dataset), density).estimator.density

    def predict_new(new_data: Dataset) -> np.ndarray:
        scores = model.predict_joint_log_proba(get_tfidf(new_data)).T
        return compute_softmax(scores + compute_log_density(new_data.x)).T

    logs = model.feature_log_prob_
    coefficients = np.diff(logs, axis=0) if len(logs) == 2 else logs - logs.mean(axis=0)
    return FittedEstimator(TermWeights(coefficients, model), predict_function=predict_new)


def _compute_mean_and_variance(
    values: np.ndarray, class_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of ``values`` by class, each as classes × 1."""
    sizes = class_weights.sum(1, keepdims=True)
    mean = class_weights @ values[:, None] / sizes
    variance = (class_weights * (values - mean) ** 2).sum(1, keepdims=True) / sizes
    return mean, variance.clip(min=_MIN_VARIANCE_SHARE * values.var())


def _count_by_bin(edges: np.ndarray, values: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    bins = edges.searchsorted(values)
    return np.array([np.bincount(bins, weights, len(edges) + 1) for weights in class_weights])


def _make_histogram_density(edges: np.ndarray, counts: np.ndarray) -> LogDensity:
    table = np.log(counts / counts.sum(1, keepdims=True))
    return lambda x: table.take(edges.searchsorted(x), axis=1)


def _fit_histogram(edges: np.ndarray, values: np.ndarray, class_weights: np.ndarray) -> LogDensity:
    return _make_histogram_density(edges, _count_by_bin(edges, values, class_weights) + 1)


def _fit_gaussian(values: np.ndarray, class_weights: np.ndarray) -> LogDensity:
    mean, variance = _compute_mean_and_variance(values, class_weights)
    return lambda x: -((x - mean) ** 2 / variance + np.log(variance)) / 2


def _fit_categorical(values: np.ndarray, class_weights: np.ndarray) -> LogDensity:
    """Fit a histogram with a bin per value if there are few, and otherwise per decile."""
    levels = np.unique(values)
    if len(levels) <= 2 * _CATEGORIES:
        return _fit_histogram((levels[1:] + levels[:-1]) / 2, values, class_weights)
    deciles = np.unique(np.quantile(values, np.arange(1, _CATEGORIES) / _CATEGORIES))
    return _fit_histogram(deciles, values, class_weights)


def _fit_kernel_density(values: np.ndarray, class_weights: np.ndarray) -> LogDensity:
    """Fit a binned Gaussian kernel density, with Silverman's bandwidth."""
    from scipy.ndimage import gaussian_filter1d

    low, lower_quartile, upper_quartile, high = np.quantile(values, [0.001, 0.25, 0.75, 0.999])
    if low == high:
        low, high = values.min(), values.max()
    edges, width = np.linspace(low, high, _KERNEL_BINS, retstep=True)
    counts = _count_by_bin(edges, values, class_weights)
    deviations = np.sqrt(_compute_mean_and_variance(values, class_weights)[1][:, 0])
    robust_scales = deviations.clip(max=(upper_quartile - lower_quartile) / 1.34 or np.inf)
    bandwidths = 0.9 * robust_scales * counts.sum(1).clip(min=1) ** -0.2 / width
    smooth = np.array(
        [
            gaussian_filter1d(row, max(bandwidth, 0.1))
            for row, bandwidth in zip(counts, bandwidths, strict=True)
        ]
    )
    # One pseudo-row over all classes and bins gives an unseen value equal likelihoods.
    return _make_histogram_density(
        edges, smooth + counts.sum(1, keepdims=True) / counts.sum() / _KERNEL_BINS
    )


_DENSITIES = {
    "gaussian": _fit_gaussian,
    "kernel": _fit_kernel_density,
    "categorical": _fit_categorical,
}
_SHRINKAGE_HELP = "Moves the covariance towards that of unrelated features."

SPECS = (
    ModelSpec(
        "lda",
        "Linear discriminant (LDA)",
        _fit_lda,
        "Normal classes that share one covariance, so the boundaries are straight.",
        (NumberParameter("shrinkage", "Shrinkage", 0.01, 1e-6, 1.0, 0.01, _SHRINKAGE_HELP),),
        supports_regression=False,
        grid={"shrinkage": (0.001, 0.01, 0.1, 0.5)},
        fit_seconds=0.005,
    ),
    ModelSpec(
        "qda",
        "Quadratic discriminant (QDA)",
        _fit_qda,
        "Normal classes with covariances of their own, so the boundaries curve.",
        (
            NumberParameter(
                "pooling",
                "Pooling",
                None,
                0.0,
                1.0,
                0.05,
                "Moves each class's covariance towards the shared one; 1 is LDA.",
            ),
            NumberParameter("shrinkage", "Shrinkage", 0.05, 1e-6, 1.0, 0.01, _SHRINKAGE_HELP),
        ),
        supports_regression=False,
        grid={"pooling": (0.0, 0.25, 0.75), "shrinkage": (0.01, 0.1, 0.5)},
        fit_seconds=0.025,
    ),
    ModelSpec(
        "naive_bayes",
        "Naive Bayes",
        _fit_naive_bayes,
        "Treats the features as independent within each class.",
        (
            ChoiceParameter(
                "density",
                "Density",
                "gaussian",
                {"gaussian": "Gaussian", "kernel": "Kernel density", "categorical": "Categorical"},
            ),
        ),
        supports_regression=False,
        text_function=_fit_text_naive_bayes,
        grid={"density": tuple(_DENSITIES)},
        fit_seconds=0.01,
    ),
)
