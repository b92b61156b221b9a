"""The declaration of one model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any, Literal

from finml_core.methods import MethodSpec
from finml_core.models.dataset import FittedEstimator
from finml_core.models.preprocessing.table_dataset import get_tfidf
from finml_core.models.preprocessing.text import MAX_INDICATORS

INSTALL_EXTRAS = (
    """Run `pip install ".[models]"` in the project's directory. """
    "CatBoost and BART need Python 3.14."
)
_MIN_MARKET_ROWS, _MARKET_ROWS_PER_ROOT = 4000, 35


@dataclass(frozen=True, kw_only=True)
class ModelSpec(MethodSpec):
    """A model whose ``function(dataset, **options)`` returns a ``FittedEstimator``.

    Attributes
    ----------
    supports_regression, supports_classification
        The types of target that it accepts.
    max_classes
        The most classes that it accepts, or None for any number.
    text_function
        Replaces ``function`` on rows with free text, and reads their sparse TF-IDF matrix. A model
        without one gets indicators of the terms that are most related to the target.
    required_inputs
        The keys of ``Task.auxiliary`` that it reads.
    ignores_features
        Whether it reads only those inputs.
    grid
        The values that a search tries, by parameter.
    max_rows
        Above this it is fitted to a random sample of the rows, with a note.
    subsamples_markets
        Whether each refit on a market uses a sample that grows with the root of the row count.
    volatility_target
        For volatility, whether it is fitted to the "log_ratio" to EWMA or to the "level", and then
        rescaled to variance. "none" is for a model that forecasts variance by construction.
    has_linear_form
        Whether a regression can be refitted from running sums.
    fit_seconds, time_exponent
        Approximate time to fit 10,000 × 20 values on one core, and its power in the row count.
    market_cost_share
        The share of that time that its lighter defaults take on a market.
    package
        The optional library that it needs.
    """

    supports_regression: bool = True
    supports_classification: bool = True
    max_classes: int | None = None
    text_function: Callable[..., FittedEstimator] | None = None
    required_inputs: tuple[str, ...] = ()
    ignores_features: bool = False
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    max_rows: int | None = None
    subsamples_markets: bool = False
    volatility_target: Literal["log_ratio", "level", "none"] = "log_ratio"
    has_linear_form: bool = False
    fit_seconds: float = 0.02
    time_exponent: float = 1.0
    market_cost_share: float = 1.0
    package: str | None = None

    def __call__(self, *data: Any, **options: Any) -> Any:
        if get_tfidf(data[0]) is None:
            return super().__call__(*data, **options)
        if self.text_function:
            return self.text_function(*data, **self.resolve_options(options))
        fitted = super().__call__(*data, **options)
        note = f"Of the text, it reads only the {MAX_INDICATORS} most relevant terms, or fewer."
        return replace(fitted, notes=(*fitted.notes, note))

    def get_row_limit(self, task_kind: str, row_count: int) -> int:
        """Return how many of ``row_count`` training rows the model learns from."""
        limit = self.max_rows or row_count
        if self.subsamples_markets and task_kind != "table":
            limit = max(_MIN_MARKET_ROWS, round(_MARKET_ROWS_PER_ROOT * row_count**0.5))
        return min(limit, row_count)

    @property
    def is_installed(self) -> bool:
        return self.package is None or find_spec(self.package) is not None
