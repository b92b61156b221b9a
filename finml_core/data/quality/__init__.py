"""Measure missing values, detect faults in market data, and repair the selected ones."""

from finml_core.data.quality.faults import FAULTS, FaultSpec
from finml_core.data.quality.repair import repair_market
from finml_core.data.quality.report import DataQualityReport, check_health

__all__ = ["FAULTS", "DataQualityReport", "FaultSpec", "check_health", "repair_market"]
