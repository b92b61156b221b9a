"""Every feature, declared once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from finml_core.features import returns, rolling, volatility, volume
from finml_core.features.fracdiff import ORDER, fractional_difference
from finml_core.features.garch import compute_garch_volatility
from finml_core.features.windows import compute_rolling_mean
from finml_core.methods import MethodRegistry, MethodSpec, NumberParameter


@dataclass(frozen=True, kw_only=True)
class Feature(MethodSpec):
    """A function of dates × assets frames, with its inputs, unit and default windows."""

    params: tuple[NumberParameter, ...] = ()
    family: str
    inputs: tuple[str, ...]  # keys of inputs.INPUTS: the frames that the function takes, in order
    unit: str  # "return", "volatility" (annualised by FeatureSet) or "ratio"
    defaults: tuple[tuple[int, ...], ...]  # its windows in the default set, in trading days
    min_window: int = 1  # lower bound on a default window, in periods
    supports_levels: bool = True  # whether it applies to yields and other levels


WINDOW = NumberParameter("window", "Window", 21, 1, 2520, help="In the data's own periods.")
DECAY = NumberParameter("decay", "EWMA decay", 0.94, 0.5, 0.99, 0.01, "Weight left to the past.")
CHARACTERISTICS_FAMILY = "Characteristics"
_HORIZONS = ((1,), (5,), (21,), (63,), (252,))
_PRICES, _RETURNS = ("log_prices",), ("log_returns",)
_BARS = ("open", "high", "low", "log_prices")


def make_characteristic_feature(name: str) -> Feature:
    """Declare the market's characteristic ``name`` as a feature, which has no settings."""
    return Feature(
        name,
        name,
        lambda values: values,
        "A characteristic from the user's data, as known on each date.",
        family=CHARACTERISTICS_FAMILY,
        inputs=(),
        unit="ratio",
        defaults=((),),
    )


def _make_window(default: int = 21, low: int = 1, key: str = "window") -> NumberParameter:
    return replace(WINDOW, key=key, label=key.capitalize(), default=default, low=low)


def _make_feature_factory(
    family: str, inputs: tuple[str, ...], unit: str, **shared: Any
) -> Callable[..., Feature]:
    """Return a constructor of features in ``family``, whose keywords override ``shared``."""

    def make_feature(
        key: str, label: str, function: Callable[..., Any], summary: str, **overrides: Any
    ) -> Feature:
        fields: dict[str, Any] = {
            "inputs": inputs,
            "unit": unit,
            "params": (WINDOW,),
            "defaults": ((21,),),
        }
        return Feature(key, label, function, summary, family=family, **fields | shared | overrides)

    return make_feature


_make_return_feature = _make_feature_factory("Returns", _PRICES, "return")
_make_volatility_feature = _make_feature_factory(
    "Volatility", _RETURNS, "volatility", params=(_make_window(low=2),), min_window=3
)
_make_volume_feature = _make_feature_factory("Volume", ("volume",), "ratio", min_window=3)
_make_rolling_feature = _make_feature_factory(
    "Rolling", _RETURNS, "ratio", params=(_make_window(63, 4),), defaults=((63,),), min_window=12
)

FEATURES = MethodRegistry(
    "feature",
    "Feature",
    _make_return_feature(
        "return",
        "Return",
        returns.compute_simple_return,
        "The gain over the window, as a share of the starting price.",
        defaults=_HORIZONS,
        supports_levels=False,
    ),
    _make_return_feature(
        "log_return",
        "Log return",
        returns.compute_log_return,
        "The change in the log price, which adds up over time.",
        defaults=_HORIZONS,
    ),
    _make_return_feature(
        "momentum",
        "Log momentum",
        returns.compute_momentum,
        "The log return over the window without its latest periods, which tend to reverse.",
        params=(_make_window(252, 2), _make_window(21, 0, "skip")),
        defaults=((252, 21), (126, 21)),
    ),
    _make_return_feature(
        "reversal",
        "Reversal",
        returns.compute_reversal,
        "The recent log return with its sign turned.",
        params=(_make_window(5),),
        defaults=((5,),),
    ),
    _make_return_feature(
        "excess_return",
        "Excess over the benchmark",
        returns.compute_excess_return,
        "The log return less the benchmark's, or with none, the average asset's.",
        inputs=("log_prices", "benchmark"),
    ),
    _make_return_feature(
        "sector_excess_return",
        "Excess over the sector",
        returns.compute_excess_return,
        "The log return less that of its sector, equally weighted.",
        inputs=("log_prices", "sector"),
    ),
    _make_return_feature(
        "cash_excess_return",
        "Excess over cash",
        returns.compute_excess_return,
        "The log return less the risk-free rate.",
        inputs=("log_prices", "cash"),
        supports_levels=False,
    ),
    _make_return_feature(
        "beta",
        "Beta",
        returns.compute_beta,
        "How far the asset has moved for each unit that the benchmark moved.",
        inputs=("log_returns", "benchmark"),
        unit="ratio",
        params=(_make_window(252, 3),),
        defaults=((252,),),
        min_window=24,
    ),
    _make_return_feature(
        "drawdown",
        "Drawdown",
        returns.compute_drawdown,
        "The fall from the highest price so far.",
        params=(),
        defaults=((),),
        supports_levels=False,
    ),
    _make_volatility_feature(
        "volatility",
        "Volatility",
        volatility.compute_rolling_volatility,
        "The standard deviation of log returns in the window.",
        defaults=((5,), (21,), (63,), (252,)),
    ),
    _make_volatility_feature(
        "ewma_volatility",
        "EWMA volatility",
        volatility.compute_ewma_volatility,
        "Weighs recent returns most, so it reacts at once and fades smoothly.",
        params=(DECAY,),
        defaults=((),),
    ),
    _make_volatility_feature(
        "realized_volatility",
        "Realised volatility",
        volatility.compute_realized_volatility,
        "From squared intraday returns, without the night's.",
        inputs=("realized_variance",),
        params=(WINDOW,),
    ),
    _make_volatility_feature(
        "volatility_ratio",
        "Volatility ratio",
        volatility.compute_volatility_ratio,
        "Short-window over long-window volatility: above 1 when it is rising.",
        unit="ratio",
        params=(_make_window(5, 2, "short"), _make_window(63, 3, "long")),
        defaults=((5, 63),),
    ),
    _make_volatility_feature(
        "parkinson",
        "Parkinson volatility",
        volatility.compute_parkinson,
        "From each period's high and low. It misses the night's move.",
        inputs=("high", "low"),
        params=(WINDOW,),
    ),
    _make_volatility_feature(
        "garman_klass",
        "Garman–Klass volatility",
        volatility.compute_garman_klass,
        "From the range and the move from open to close. It misses the night's move.",
        inputs=_BARS,
        params=(WINDOW,),
    ),
    _make_volatility_feature(
        "rogers_satchell",
        "Rogers–Satchell volatility",
        volatility.compute_rogers_satchell,
        "A range estimator that a trend does not inflate. It misses the night's move.",
        inputs=_BARS,
        params=(WINDOW,),
    ),
    _make_volatility_feature(
        "yang_zhang",
        "Yang–Zhang volatility",
        volatility.compute_yang_zhang,
        "Rogers–Satchell with the night's move added back.",
        inputs=_BARS,
    ),
    _make_volatility_feature(
        "garch_volatility",
        "GARCH volatility",
        compute_garch_volatility,
        "The GARCH(1,1) forecast of the next period, refitted on the past at intervals.",
        params=(replace(_make_window(252, 21, "refit"), label="Refit every"),),
        defaults=(),
    ),
    _make_volume_feature(
        "relative_volume",
        "Relative volume",
        volume.compute_relative_volume,
        "Volume over the mean of the window before it.",
    ),
    _make_volume_feature(
        "volume_weighted_return",
        "Volume-weighted return",
        volume.compute_volume_weighted_return,
        "The latest log return times relative volume.",
        inputs=("log_returns", "volume"),
        unit="return",
    ),
    _make_volume_feature(
        "amihud",
        "Amihud illiquidity",
        volume.compute_amihud,
        "The mean absolute return per million of money traded.",
        inputs=("log_returns", "log_prices", "volume"),
        supports_levels=False,
    ),
    _make_volume_feature(
        "edge_spread",
        "Spread (EDGE)",
        volume.estimate_edge_spread,
        "The bid–ask spread that open, high, low and close imply.",
        inputs=_BARS,
        unit="return",
        params=(_make_window(21, 3),),
        defaults=(),
    ),
    _make_rolling_feature(
        "mean",
        "Mean return",
        compute_rolling_mean,
        "The mean log return per period in the window.",
        unit="return",
        params=(_make_window(63),),
    ),
    _make_rolling_feature(
        "skew",
        "Skewness",
        rolling.compute_rolling_skew,
        "Negative when the large moves in the window were falls.",
    ),
    _make_rolling_feature(
        "kurtosis",
        "Kurtosis",
        rolling.compute_rolling_kurtosis,
        "How much fatter the window's tails are than a normal's.",
    ),
    _make_rolling_feature(
        "autocorrelation",
        "Autocorrelation",
        rolling.compute_rolling_autocorrelation,
        "The correlation of each return with the one before.",
    ),
    _make_rolling_feature(
        "zscore",
        "Price z-score",
        rolling.compute_rolling_zscore,
        "Standard deviations between the log price and its mean in the window.",
        inputs=_PRICES,
    ),
    _make_rolling_feature(
        "fracdiff",
        "Fractional difference",
        fractional_difference,
        "The log price differenced to order d, which keeps part of its memory.",
        inputs=_PRICES,
        params=(ORDER, _make_window(252, 2)),
        defaults=(),
    ),
)
