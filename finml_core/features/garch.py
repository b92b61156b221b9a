"""GARCH(1,1) forecasts, refitted at intervals. The value at t uses rows up to t.

The quasi-likelihood is that of ``arch.arch_model(mean="zero")``. It is maximised here by Fisher
scoring from the previous fit, which is over ten times faster than arch's numerical gradients.
"""

import numpy as np
import pandas as pd

from finml_core.progress import track_progress

_MIN_RETURNS, _MAX_RETURNS = 100, 2520
_BACKCAST_WEIGHTS = 0.94 ** np.arange(75)
# Omega, alpha and beta, for returns with a mean square of 1.
_STARTING_POINTS = np.array([[0.02, 0.05, 0.93], [0.1, 0.1, 0.8], [0.5, 0.2, 0.3]])
# Bounds on omega, alpha, beta and alpha + beta.
_LOWER_BOUNDS, _UPPER_BOUNDS = np.array([1e-8, 0, 0, 0]), np.array([10.0, 1, 1, 1])
_PERSISTENCE = np.array([[0.0, 1, 1]])
_MAX_ITERATIONS, _MAX_HALVINGS = 100, 20
_TOLERANCE = 1e-3  # on twice the log-likelihood


def compute_garch_volatility(
    returns: pd.DataFrame, refit: int = 252, *, horizon: int = 1
) -> pd.DataFrame:
    """The GARCH(1,1) forecast of the next ``horizon`` periods' volatility.

    Every ``refit`` returns of an asset, the model is fitted to at most its last 2,520.
    """
    forecasts = np.full(returns.shape, np.nan)
    for column in track_progress(range(returns.shape[1])):
        series = returns.iloc[:, column].to_numpy()
        is_observed = ~np.isnan(series)
        forecasts[is_observed, column] = _forecast_variance(series[is_observed], refit, horizon)
    return pd.DataFrame(np.sqrt(forecasts), returns.index, returns.columns)


def _forecast_variance(returns: np.ndarray, refit: int, horizon: int) -> np.ndarray:
    variance, starts = np.full(len(returns), np.nan), _STARTING_POINTS
    for fit_end in range(max(refit, _MIN_RETURNS), len(returns) + 1, refit):
        fit_start = max(fit_end - _MAX_RETURNS, 0)
        squares, fit_size = returns[fit_start : fit_end + refit - 1] ** 2, fit_end - fit_start
        if not (scale := squares[:fit_size].mean()):
            continue
        squares /= scale
        parameters = fit_garch(squares[:fit_size], starts)
        starts = np.vstack([parameters, _STARTING_POINTS])
        omega, alpha, beta = parameters
        next_period = _filter_variance(parameters, _lag_squares(squares))[fit_size:]
        persistence = min(alpha + beta, 1.0) ** np.arange(horizon)
        variance[fit_end - 1 : fit_end + refit - 1] = scale * (
            next_period * persistence.mean() + omega * (persistence.cumsum() - persistence).mean()
        )
    return variance


def fit_garch(squares: np.ndarray, starts: np.ndarray = _STARTING_POINTS) -> np.ndarray:
    """Return omega, alpha and beta for squared returns with mean 1, from the best of ``starts``."""
    import daqp
    from scipy.signal import lfilter

    lagged = _lag_squares(squares)[:-1]

    def evaluate_point(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        variance = _filter_variance(parameters, lagged)
        return (np.log(variance) + squares / variance).sum(), parameters, variance

    loss, parameters, variance = min(map(evaluate_point, starts), key=lambda point: point[0])
    inputs = np.stack([np.ones_like(lagged), lagged, lagged])
    for _ in range(_MAX_ITERATIONS):
        inputs[2, 1:] = variance[:-1]
        derivatives = lfilter([1.0], [1.0, -parameters[2]], inputs) / variance
        gradient, information = derivatives @ (1 - squares / variance), derivatives @ derivatives.T
        # With alpha at zero, omega and beta are collinear.
        information *= 1 + 1e-9 * np.eye(3)
        position = np.append(parameters, _PERSISTENCE @ parameters)
        step, gain, _, _ = daqp.solve(
            information, gradient, _PERSISTENCE, _UPPER_BOUNDS - position, _LOWER_BOUNDS - position
        )
        if not gain < -_TOLERANCE:
            break
        trials = (
            evaluate_point(np.maximum(parameters + step / 2**halving, _LOWER_BOUNDS[:3]))
            for halving in range(_MAX_HALVINGS)
        )
        if (point := next((trial for trial in trials if trial[0] < loss), None)) is None:
            break
        loss, parameters, variance = point
    return parameters


def _lag_squares(squares: np.ndarray) -> np.ndarray:
    """Prepend the backcast: the weighted mean of the first squares, which starts the recursion."""
    backcast = squares[: len(_BACKCAST_WEIGHTS)] @ _BACKCAST_WEIGHTS / _BACKCAST_WEIGHTS.sum()
    return np.append(backcast, squares)


def _filter_variance(parameters: np.ndarray, lagged_squares: np.ndarray) -> np.ndarray:
    from scipy.signal import lfilter

    omega, alpha, beta = parameters
    shocks = omega + alpha * lagged_squares
    shocks[0] += beta * lagged_squares[0]
    return lfilter([1.0], [1.0, -beta], shocks)
