"""The centre and scale that standardise one column."""

import numpy as np

_CONSTANT_TOLERANCE = 1e-14


def compute_center_and_scale(values: np.ndarray, method: str) -> tuple[float, float]:
    """Compute the parameters of ``(values - center) / scale``.

    scikit-learn's scalers are not used: ``RobustScaler`` leaves a column with equal quartiles in
    its own units, where this falls back on the standard deviation.

    Parameters
    ----------
    values
        One column, without NaN.
    method
        "standard" (mean and standard deviation, ``ddof=0``), "robust" (median and interquartile
        range), "range" (minimum and range) or "none".

    Returns
    -------
    center, scale : float
        In the units of ``values``. A constant column has a ``scale`` of 1.
    """
    if method == "none":
        return 0.0, 1.0
    values = values.astype(float, copy=False)
    minimum, maximum = values.min(), values.max()
    # Scaling a constant would magnify its rounding error.
    if maximum - minimum <= _CONSTANT_TOLERANCE * abs(maximum):
        return minimum, 1.0
    if method == "range":
        return minimum, maximum - minimum
    if method == "robust":
        lower_quartile, median, upper_quartile = np.quantile(values, [0.25, 0.5, 0.75])
        return median, (upper_quartile - lower_quartile) or values.std()
    return values.mean(), values.std()
