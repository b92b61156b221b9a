"""Read baskets from a grid: load its cells, find the header, infer column roles, then group."""

from finml_core.data.io.baskets.detection import is_basket_file
from finml_core.data.io.baskets.names import BASKET_ROLES
from finml_core.data.io.baskets.parser import BasketReading, parse_baskets

__all__ = ["BASKET_ROLES", "BasketReading", "is_basket_file", "parse_baskets"]
