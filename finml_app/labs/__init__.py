"""The labs, in teaching order. Each module has one lab's controls, text and charts."""

from finml_app.labs import (
    apriori,
    backprop,
    bias_variance,
    boundaries,
    clustering,
    ensembles,
    leakage,
    rare_events,
    shrinkage,
    spurious,
    tree,
    uplift,
)

_MODULES = (
    leakage,
    spurious,
    bias_variance,
    shrinkage,
    boundaries,
    tree,
    ensembles,
    backprop,
    rare_events,
    clustering,
    apriori,
    uplift,
)
LABS = {module.LAB.key: module.LAB for module in _MODULES}
