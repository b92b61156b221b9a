"""The registry of faults: each one's check, remedy and description."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from finml_core.data.quality import invalid_values, jumps, remedies, stale_and_gaps
from finml_core.data.quality.context import DetectedIssues
from finml_core.data.quality.remedies import AssetHistory
from finml_core.formatting import format_count
from finml_core.methods import MethodRegistry, MethodSpec


@dataclass(frozen=True, kw_only=True)
class FaultSpec(MethodSpec):
    """A type of fault. ``function`` detects it, and ``summary`` states the rule."""

    noun: tuple[str, str]  # singular and plural
    repair: Callable[[AssetHistory, DetectedIssues], None]
    remedy: Mapping[str, str]  # what ``repair`` does, for each kind of data that can have the fault
    included_in: str | None = None  # the key of a broader remedy that also repairs this fault

    def format_count(self, count: int) -> str:
        """Format a count of findings: "2 likely unadjusted splits"."""
        return format_count(count, *self.noun)


_NEXT_RETURN_NOTE = "The next return spans them."
_LONGEST_SEGMENT_NOTE = "Keeps only the asset's longest unbroken stretch."
FAULTS = MethodRegistry(
    "fault",
    "Fault",
    FaultSpec(
        "splits",
        "Unadjusted splits",
        jumps.find_splits,
        "A lasting jump by a round ratio, many times the usual move, with no surge in volume.",
        noun=("likely unadjusted split", "likely unadjusted splits"),
        repair=remedies.adjust_splits,
        remedy={
            "prices": "Divides earlier prices by the ratio, and multiplies earlier volume.",
            "returns": "Takes the ratio out of that date's return.",
        },
    ),
    FaultSpec(
        "stale",
        "Stale prices",
        stale_and_gaps.find_stale_prices,
        "A price that repeats for too long to be chance, or is carried over weekends and holidays.",
        noun=("stale stretch", "stale stretches"),
        repair=remedies.mask_values,
        remedy={
            "prices": f"Marks the repeats as missing. {_NEXT_RETURN_NOTE}",
            "returns": "Marks the zero returns as missing.",
            "levels": "Marks the carried values as missing. The next change spans them.",
        },
    ),
    FaultSpec(
        "spikes",
        "Spikes that reverse",
        jumps.find_spikes,
        "A jump of ten times the usual move, undone in one step within three periods.",
        noun=("spike that reverses", "spikes that reverse"),
        repair=remedies.mask_spikes,
        remedy={
            "prices": f"Marks the stray prices as missing. {_NEXT_RETURN_NOTE}",
            "returns": "Compounds the jump and its reversal into one return.",
            "levels": "Marks the stray values as missing. The next change spans them.",
        },
    ),
    FaultSpec(
        "bars",
        "Impossible bars",
        invalid_values.find_invalid_bars,
        "An open or close outside the high and low, a high below the low, or negative volume.",
        noun=("impossible bar", "impossible bars"),
        repair=remedies.mask_bars,
        remedy=dict.fromkeys(
            ("prices", "levels"), "Marks the open, high and low as missing, and keeps the close."
        ),
    ),
    FaultSpec(
        "non_positive",
        "Non-positive prices",
        invalid_values.find_non_positive_values,
        "A price of zero or less, or a return below −100%.",
        noun=("non-positive price", "non-positive prices"),
        repair=remedies.mask_values,
        remedy={
            "prices": "Marks them as missing, with their bars. A final zero is then no total loss.",
            "returns": "Marks returns below −100% as missing. Analyses skip them either way.",
        },
    ),
    FaultSpec(
        "gaps",
        "Gaps",
        stale_and_gaps.find_gaps,
        "Dates missing inside an asset's history that no weekend or holiday explains.",
        noun=("gap", "gaps"),
        repair=remedies.close_gaps,
        remedy={
            "prices": "Leaves out the one return that spans the gap, by rescaling earlier prices.",
            "returns": _LONGEST_SEGMENT_NOTE,
            "levels": _LONGEST_SEGMENT_NOTE,
        },
    ),
    FaultSpec(
        "units",
        "Changes of unit",
        jumps.find_unit_changes,
        "A lasting jump by a factor of 100 or 1,000, such as pence to pounds, that volume ignores.",
        noun=("likely change of unit", "likely changes of unit"),
        repair=partial(remedies.adjust_splits, adjust_volume=False),
        remedy={
            "prices": "Converts earlier prices to the latest unit.",
            "returns": "Takes the factor out of that date's return.",
        },
        included_in="splits",
    ),
)
