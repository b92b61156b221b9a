"""Gradient descent on a linear network of two inputs, two hidden units and one output."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.methods import NumberParameter

LAST_STEP = 30
LEARNING_RATE = NumberParameter("rate", "Learning rate", 0.05, 0.01, 0.6, 0.01)
DESCENT_STEP = NumberParameter("step", "Steps taken", 0, 0, LAST_STEP)

INPUTS = {"x1": 2.0, "x2": 3.0}
TARGET = 1.0
EDGES = {
    "w1": ("x1", "h1"),
    "w2": ("x2", "h1"),
    "w3": ("x1", "h2"),
    "w4": ("x2", "h2"),
    "w5": ("h1", "output"),
    "w6": ("h2", "output"),
}
DIVERGENCE_LOSS = 1e4  # a few steps past this, the numbers overflow
TOLERANCE = 0.001
_INITIAL_WEIGHTS = (0.11, 0.21, 0.12, 0.08, 0.14, 0.15)


@dataclass(frozen=True, eq=False)
class DescentHistory:
    """The network after each step. Tables are indexed by step, and end early on divergence.

    Attributes
    ----------
    weights
        Steps × weights.
    gradients
        Steps × weights: the derivative of the loss by each weight.
    activations
        Steps × units.
    deltas
        Steps × hidden and output units: the derivative of the loss by each activation.
    loss
        Half the squared error, by step.
    """

    weights: pd.DataFrame
    gradients: pd.DataFrame
    activations: pd.DataFrame
    deltas: pd.DataFrame
    loss: pd.Series

    @property
    def last(self) -> int:
        return len(self.loss) - 1

    @property
    def diverged(self) -> bool:
        return bool(self.loss.iloc[-1] > DIVERGENCE_LOSS)

    @property
    def overshot(self) -> bool:
        return bool(self.deltas["output"].max() > TOLERANCE)

    @property
    def convergence_step(self) -> int | None:
        """The step from which the prediction stays within ``TOLERANCE`` of the target."""
        last_outside = int(np.flatnonzero(self.deltas["output"].abs() > TOLERANCE)[-1])
        return None if last_outside == self.last else last_outside + 1

    def tabulate_update(self, step: int) -> pd.DataFrame:
        """Tabulate each weight at ``step``, its gradient and, if there is one, its next value."""
        rows = {"Weight": self.weights.loc[step], "Gradient": self.gradients.loc[step]}
        if step < self.last:
            rows["Next weight"] = self.weights.loc[step + 1]
        return pd.DataFrame(rows).T


def descend_network(*, rate: float = 0.05) -> DescentHistory:
    """Minimize half the squared error on one example, updating all weights at once.

    Backpropagation is written out in order to teach it.

    Parameters
    ----------
    rate
        Learning rate, from 0.01 to 0.6.

    Returns
    -------
    DescentHistory
        The state at steps 0 to 30, or until the loss exceeds ``DIVERGENCE_LOSS``.

    Examples
    --------
    >>> descend_network().activations["output"].head(2).round(4).tolist()
    [0.191, 0.2557]
    """
    rate = LEARNING_RATE.check(rate)
    inputs, weights = np.array(list(INPUTS.values())), np.array(_INITIAL_WEIGHTS)
    rows = []
    for _ in range(LAST_STEP + 1):
        hidden = weights[:4].reshape(2, 2) @ inputs
        output = weights[4:] @ hidden
        error = output - TARGET
        hidden_deltas = error * weights[4:]
        gradients = np.r_[np.outer(hidden_deltas, inputs).ravel(), error * hidden]
        loss = error**2 / 2
        rows.append((weights, gradients, [*inputs, *hidden, output], [*hidden_deltas, error], loss))
        if loss > DIVERGENCE_LOSS:
            break
        weights = weights - rate * gradients
    weight_history, gradient_history, activations, deltas, losses = map(
        np.array, zip(*rows, strict=True)
    )
    units = ["h1", "h2", "output"]
    return DescentHistory(
        weights=pd.DataFrame(weight_history, columns=list(EDGES)),
        gradients=pd.DataFrame(gradient_history, columns=list(EDGES)),
        activations=pd.DataFrame(activations, columns=[*INPUTS, *units]),
        deltas=pd.DataFrame(deltas, columns=units),
        loss=pd.Series(losses, name="loss"),
    )
