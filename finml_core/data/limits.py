"""Size limits on input data. ``FINML_MAX_MB`` scales all three for a small host."""

import math
import os
from dataclasses import dataclass

from finml_core.errors import InputError

_MAX_MEGABYTES, _MAX_VALUES, _MAX_ASSETS = 500, 30_000_000, 5_000
_TEXT_SHARE = 0.2


@dataclass(frozen=True)
class Limits:
    """Maximum sizes. Each ``check_`` method raises an ``InputError`` that names ``subject``."""

    megabytes: int  # of all files together, unpacked
    values: int  # dates × assets × fields, or rows × columns
    assets: int

    @property
    def bytes(self) -> int:
        return self.megabytes * 2**20

    def check_text_bytes(self, size: float, subject: str) -> None:
        """Check JSON or a workbook's text, which take several times their size while parsed."""
        if size > _TEXT_SHARE * self.bytes:
            raise InputError(
                f"{subject} holds more than {_TEXT_SHARE * self.megabytes:,.3g} MB of text, "
                "which is the limit for its format. "
                "Save it as CSV or Parquet, or keep fewer rows."
            )

    def check_bytes(self, size: float, subject: str) -> None:
        if size > self.bytes:
            raise InputError(
                f"{subject} takes more than {self.megabytes:,} MB unpacked, which is the limit. "
                "Keep fewer dates or columns."
            )

    def check_values(self, value_count: int, subject: str) -> None:
        if value_count > self.values:
            raise InputError(
                f"{subject} comes to {value_count:,} values, and the limit is {self.values:,}. "
                "Keep fewer dates or columns."
            )

    def check_assets(self, asset_count: int, subject: str) -> None:
        if asset_count > self.assets:
            raise InputError(
                f"{subject} has {asset_count:,} assets or columns, "
                f"and the limit is {self.assets:,}. Keep fewer."
            )


def get_limits() -> Limits:
    megabytes = int(os.environ.get("FINML_MAX_MB", _MAX_MEGABYTES))
    share = megabytes / _MAX_MEGABYTES
    # Covariance matrices grow with the square of the number of assets.
    return Limits(megabytes, round(_MAX_VALUES * share), round(_MAX_ASSETS * math.sqrt(share)))
