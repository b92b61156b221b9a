"""Multilayer perceptrons, with early stopping on the dataset's splits."""

from typing import Any

import numpy as np

from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.estimators.wrappers import (
    compute_mean_loss,
    handle_degenerate_target,
    list_complete_splits,
    standardize_target,
)
from finml_core.progress import track_progress

_N_ITER_NO_CHANGE = 8  # epochs without improvement
_UNVALIDATED_EPOCHS = 30


def _train_network(
    dataset: Dataset, validation: Dataset | None, epochs: int, options: dict[str, Any]
) -> tuple[Any, int]:
    """Train until the ``validation`` loss stops falling. Return the network and its best epoch."""
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    network = (MLPClassifier if dataset.n_classes else MLPRegressor)(
        # Keeps the steps per epoch about equal in the validation run and the final fit.
        batch_size=min(len(dataset), int(np.clip(len(dataset) // 16, 16, 512))),
        # An integer seed would repeat one shuffle in every epoch.
        random_state=np.random.RandomState(dataset.seed),
        **options,
    )
    classes = {"classes": np.arange(dataset.n_classes)} if dataset.n_classes else {}
    best_loss, best_epoch = np.inf, epochs
    for epoch in track_progress(range(1, epochs + 1)):
        network.partial_fit(dataset.x, dataset.y, sample_weight=dataset.weights, **classes)
        if validation is None:
            continue
        loss = compute_mean_loss(validation, FittedEstimator(network).predict(validation))
        if loss < best_loss:
            best_loss, best_epoch = loss, epoch
        elif epoch - best_epoch >= _N_ITER_NO_CHANGE:
            break
    return network, best_epoch


@handle_degenerate_target
@standardize_target
def _fit_mlp(
    dataset: Dataset,
    units: int,
    layers: int,
    activation: str,
    penalty: float,
    learning_rate: float,
    epochs: int,
) -> FittedEstimator:
    options = {
        "hidden_layer_sizes": (units,) * layers,
        "activation": activation,
        "alpha": penalty,
        "learning_rate_init": learning_rate,
    }
    if folds := list_complete_splits(dataset):
        _, epochs = _train_network(
            dataset.take(folds[-1].train), dataset.take(folds[-1].test), epochs, options
        )
    else:
        epochs = min(epochs, _UNVALIDATED_EPOCHS)
    network, _ = _train_network(dataset, None, epochs, options)
    return FittedEstimator(network, {"epochs": epochs}).limit_batch_size()


_ACTIVATIONS = {"relu": "ReLU", "tanh": "Tanh", "logistic": "Logistic"}

SPECS = (
    ModelSpec(
        "mlp",
        "Neural network",
        _fit_mlp,
        "Layers of simple nonlinear units, trained until validation rows stop improving.",
        (
            NumberParameter("units", "Units in a layer", 32, 1, 256),
            NumberParameter("layers", "Hidden layers", 1, 1, 5),
            ChoiceParameter("activation", "Activation", "relu", _ACTIVATIONS),
            NumberParameter("penalty", "Weight decay", 0.1, 0.0, 100.0, 0.01),
            NumberParameter("learning_rate", "Learning rate", 0.005, 0.0001, 0.1, 0.001),
            NumberParameter("epochs", "Most epochs", 100, 1, 1000),
        ),
        grid={"units": (8, 64), "penalty": (0.01, 1.0)},
        max_rows=200_000,
        fit_seconds=1.0,
    ),
)
