"""Mining against mlxtend and PyFIM, from lists of items to rules. Neither peer tests its rules."""

from collections.abc import Iterator, Sized
from functools import partial

import pandas as pd

import finml_core as fm
from benchmarks.datasets import ItemLists, load_groceries, make_down_day_baskets, make_zipf_baskets
from benchmarks.speed import Comparison

_MIN_CONFIDENCE = 0.5


def mine_with_finml(
    lists: ItemLists, support: float, max_items: int | None, *, screen: bool = False
) -> Sized:
    return fm.mine_rules(lists, support, _MIN_CONFIDENCE, max_items, screen=screen).rules


def mine_with_mlxtend(lists: ItemLists, support: float, max_items: int | None) -> Sized:
    """Mine with Apriori, which is faster on these baskets than mlxtend's FP-Growth."""
    from mlxtend.frequent_patterns import apriori, association_rules
    from mlxtend.preprocessing import TransactionEncoder

    encoder = TransactionEncoder()
    flags = pd.DataFrame(encoder.fit_transform(lists), columns=encoder.columns_)
    # Without low_memory, Apriori needs gigabytes on Groceries.
    itemsets = apriori(flags, support, use_colnames=True, max_len=max_items, low_memory=True)
    return association_rules(itemsets, min_threshold=_MIN_CONFIDENCE)


def mine_with_pyfim(lists: ItemLists, support: float, max_items: int | None) -> Sized:
    from fim import arules

    limit = {"zmax": max_items} if max_items else {}
    thresholds = {"supp": 100 * support, "conf": 100 * _MIN_CONFIDENCE}
    # Mode "o" counts the support of the whole rule, as mine_rules and mlxtend do.
    return arules(lists, zmin=2, report="aScl", mode="o", **thresholds, **limit)


def describe_rule_counts(rules: Sized, peer_rules: Sized) -> str:
    return f"{len(rules):,} rules against {len(peer_rules):,}"


def iter_comparisons() -> Iterator[Comparison]:
    # mlxtend needs a dense matrix, which the sparse baskets do not fit.
    for name, arguments, fits_mlxtend in (
        ("Groceries at 0.001", (load_groceries(), 0.001, None), True),
        ("100 stocks' down days", (make_down_day_baskets(100), 0.055, 3), True),
        ("100,000 sparse baskets of 20,000 items", (make_zipf_baskets(100_000), 1e-4, 3), False),
    ):
        run, run_pyfim = partial(mine_with_finml, *arguments), partial(mine_with_pyfim, *arguments)
        yield Comparison(f"Rules, {name}", "PyFIM", run, run_pyfim, describe_rule_counts)
        if fits_mlxtend:
            run_mlxtend = partial(mine_with_mlxtend, *arguments)
            yield Comparison(
                f"Rules, {name}",
                "mlxtend's Apriori",
                run,
                run_mlxtend,
                peer_module="mlxtend.frequent_patterns",
            )
            yield Comparison(
                f"Rules with their significance tests, {name}",
                "PyFIM, without tests",
                partial(run, screen=True),
                run_pyfim,
            )
