"""Feature names: a catalogue key, then its settings, as in "momentum_252_21" or "rank:beta".

The name of one of the market's characteristics is a feature name too.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.features.catalogue import (
    CHARACTERISTICS_FAMILY,
    FEATURES,
    Feature,
    make_characteristic_feature,
)
from finml_core.features.cross_section import CROSS_SECTIONAL_TRANSFORMS
from finml_core.features.inputs import INPUTS
from finml_core.formatting import format_list

# Pairs of settings in which the first must be less than the second.
_ORDERED_SETTINGS = (("skip", "window"), ("short", "long"))


@dataclass(frozen=True)
class FeatureRequest:
    """A parsed feature name."""

    feature: Feature
    settings: dict[str, Any]
    transform: str | None = None  # a key of CROSS_SECTIONAL_TRANSFORMS

    @property
    def name(self) -> str:
        base_name = "_".join(
            [self.feature.key, *(f"{value:g}" for value in self.settings.values())]
        )
        return f"{self.transform}:{base_name}" if self.transform else base_name

    @property
    def unit(self) -> str:
        return "ratio" if self.transform in {"rank", "z"} else self.feature.unit

    @property
    def is_characteristic(self) -> bool:
        return self.feature.family == CHARACTERISTICS_FAMILY

    @property
    def lookback(self) -> int | None:
        """An upper bound on the observations that one value uses. None if it uses all earlier."""
        window = self.settings.get("window", self.settings.get("long"))
        return None if window is None else window + 1

    def format_label(self, market: Market) -> str:
        label, settings = self.feature.label, self.settings
        if market.kind == "levels" and not self.is_characteristic:
            label = (
                re.sub("(Log r|r)eturn", "change", label).capitalize()
                if "eturn" in label
                else label.replace("Price", "Level")
            )
        if "window" in settings:
            label += f", {settings['window']}-{market.period}"
        suffixes = {"skip": " skipping {}", "short": ", {}", "long": " to {}", "d": ", d = {:g}"}
        label += "".join(
            text.format(settings[key]) for key, text in suffixes.items() if key in settings
        )
        return (
            f"{label} ({CROSS_SECTIONAL_TRANSFORMS[self.transform].label.lower()})"
            if self.transform
            else label
        )

    def with_window(self, window: int) -> FeatureRequest:
        """Return this request with ``window``, raised to the minimum that the feature allows."""
        for param in self.feature.params:
            if param.key in {"window", "long"}:
                lower_bounds = [
                    value + 1 for key, value in self.settings.items() if key in {"skip", "short"}
                ]
                return replace(
                    self,
                    settings=self.settings
                    | {param.key: int(max(window, param.low, *lower_bounds))},
                )
        return self


def find_missing_requirement(feature: Feature, market: Market) -> str | None:
    """Describe the data that ``feature`` needs and ``market`` lacks, or return None."""
    if market.kind == "levels" and not feature.supports_levels:
        return "prices or returns; for a change in levels, ask for log_return"
    inputs = (INPUTS[name] for name in feature.inputs)
    return next((row.requirement for row in inputs if not row.is_available(market)), None)


def list_default_names(market: Market, *, include_slow: bool = False) -> list[str]:
    """List the characteristics, then the default features. ``include_slow`` adds slow ones."""
    names = list(market.characteristics)
    for feature in FEATURES.values():
        if not find_missing_requirement(feature, market):
            for days in feature.defaults or [()] * include_slow:
                windows = _scale_windows(feature, days, market)
                names.append("_".join([feature.key, *map(str, windows)]))
    return list(dict.fromkeys(names))


def _scale_windows(feature: Feature, days: tuple[int, ...], market: Market) -> list[int]:
    """Convert ``days`` from trading days to the market's periods, within each parameter's range."""
    windows = {
        param.key: min(
            market.get_asset_window(span, min_periods=max(feature.min_window, int(param.low))),
            int(param.high),
        )
        for param, span in zip(feature.params, days, strict=False)
    }
    for smaller, larger in _ORDERED_SETTINGS:
        if smaller in windows:
            windows[larger] = max(
                windows[larger], (2 if smaller == "skip" else 4) * windows[smaller]
            )
    return list(windows.values())


def parse_name(name: str, market: Market) -> FeatureRequest:
    """Parse a characteristic's name, or else a catalogue feature's, and check ``market``."""
    if name in market.characteristics:
        return FeatureRequest(make_characteristic_feature(name), {})
    transform, _, base_name = str(name).partition(":")
    if base_name not in market.characteristics:
        return _parse_catalogue_name(name, market)
    _check_transform(name, transform, market)
    return FeatureRequest(make_characteristic_feature(base_name), {}, transform)


def _check_transform(name: str, transform: str, market: Market) -> None:
    CROSS_SECTIONAL_TRANSFORMS.choice.check(transform)
    if transform == "industry" and market.sectors is None:
        raise InputError(f"The feature {name} needs sector labels.")
    if len(market.assets) < 2:
        raise InputError(f"The feature {name} needs more than one asset.")


def _parse_catalogue_name(name: str, market: Market) -> FeatureRequest:
    """Parse a catalogue feature's name, and check that ``market`` has the data for it."""
    match = re.fullmatch(r"(?:([a-z]+):)?([a-z_]+?)((?:_\d+(?:\.\d+)?)*)", str(name))
    if not match or match[2] not in FEATURES:
        known_names = format_list([*market.characteristics, *FEATURES], max_count=60)
        raise InputError(f"There is no feature {name!r}. Try {known_names}.")
    transform, feature = match[1], FEATURES[match[2]]
    if transform:
        _check_transform(name, transform, market)
    if missing := find_missing_requirement(feature, market):
        raise InputError(f"The feature {name} needs {missing}.")
    values = [float(value) for value in match[3].split("_")[1:]]
    keys = [param.key for param in feature.params]
    if len(values) > len(keys):
        accepted = format_list(keys) or "none"
        raise InputError(f"{name!r} has too many settings: {feature.key} takes {accepted}.")
    # An omitted window is scaled to the data's frequency, as in the default set.
    default_windows = (
        _scale_windows(feature, tuple(int(param.default or 0) for param in feature.params), market)
        if all(isinstance(param.step, int) for param in feature.params)
        else []
    )
    settings = feature.resolve_options(
        dict(zip(keys, [*values, *default_windows[len(values) :]], strict=False))
    )
    for smaller, larger in _ORDERED_SETTINGS:
        if settings.get(smaller, -1) >= settings.get(larger, 0):
            raise InputError(f"In {name!r}, {smaller} must be less than {larger}.")
    return FeatureRequest(feature, settings, transform)
