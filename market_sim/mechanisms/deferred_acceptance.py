"""A Milgrom-Segal descending clock that stops when the budget is met."""

from pydantic import Field

from market_sim.mechanisms.base import MECHANISMS, Allocation, Auction, Mechanism, Promises
from market_sim.mechanisms.clock import Clock, Dial


@MECHANISMS.register
class DeferredAcceptance(Mechanism):
    """Lower everyone's price in proportion to their marginal value until the prices fit."""

    kind = "deferred-acceptance"

    power: float = Field(
        1.0, ge=0, le=1, description="Prices follow marginal value to this power; 0 is one price."
    )

    def promises(self) -> Promises:
        return Promises(truthful=True)

    def allocate(self, auction: Auction) -> Allocation:
        return Clock.with_head_start(auction, self.power, self._dial()).run()

    def _dial(self) -> Dial:
        return Dial()

    def started(self, auction: Auction) -> Clock:
        """The clock before anyone has left."""
        return Clock.at_the_start(auction, self.power, self._dial())
