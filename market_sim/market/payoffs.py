"""Fees, welfare and the buyer's surplus, for one round or for many."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Outlay:
    """What the buyer spends. An amount is a number, or an array with an entry for each round."""

    payments: Any
    """Prices and bonuses."""
    fee: float
    """The share of each payment that a platform takes on top."""
    check_costs: Any

    @property
    def fees(self) -> Any:
        return self.fee * self.payments

    @property
    def total(self) -> Any:
        return self.payments + self.fees + self.check_costs


def surplus(worth: float, value: Any, outlay: Outlay) -> Any:
    """What the data is worth to the buyer, less all that the buyer spent."""
    return worth * value - outlay.total


def welfare(worth: float, value: Any, burden: Any) -> Any:
    """What the data is worth to the buyer, less all that people bore. Money only changes hands."""
    return worth * value - burden
