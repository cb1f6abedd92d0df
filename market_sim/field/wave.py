"""One wave of a real study: an auction among a table of bidders."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from market_sim.core import recommended
from market_sim.core.errors import InputError, log, suggest, warn
from market_sim.core.numeric import at_most
from market_sim.core.wording import aligned
from market_sim.field.bidders import Bidders, tell_rare_labels
from market_sim.field.buyer import RealBuyer
from market_sim.field.explain import explain
from market_sim.field.subgroups import shares, with_quotas
from market_sim.market.buyer.valuations import VALUES
from market_sim.mechanisms import Auction, create
from market_sim.mechanisms.auction import Outcome
from market_sim.mechanisms.posted_price import PostedPrice, places_at
from market_sim.mechanisms.quotas import ClockWithQuotas
from market_sim.mechanisms.sampled_prices import SampledPrices
from market_sim.mechanisms.terms import clear_in_cents, in_cents, outlay, unwrapped
from market_sim.tables import Table

if TYPE_CHECKING:
    from market_sim.incentives.report import Audit
    from market_sim.incentives.trial import Options

ONE_WAVE_ONLY = (
    "a mechanism that samples gives the chance of being bought in one wave, and chances from "
    "several waves do not make an unbiased sample; spend the whole budget in one wave"
)


class Past(NamedTuple):
    """What earlier waves leave to this one."""

    waves: int = 0
    bought: Collection[str] = ()
    """Whose answers have come, or are still expected."""
    closed: Collection[str] = ()
    """Who may not be bought now."""


class Wave:
    """The auction among these bidders, ready to `clear`."""

    def __init__(
        self,
        bidders: Bidders,
        budget: float,
        buyer: RealBuyer,
        mechanism: tuple[Any, dict[str, Any]],
        quotas: Sequence[str],
        past: Past,
    ) -> None:
        kind, parameters, usual_value = recommended.resolved(*mechanism)
        rule, value = create(kind, **parameters), buyer.bidding.value or usual_value
        self._past, self._terms, everyone = past, buyer.bidding, buyer.everyone.ids
        tell_rare_labels(buyer.everyone, bidders.table.name)
        self.bidders = bidders.only(~bidders.features.index.isin(past.closed))
        worth = buyer.value(value, np.flatnonzero(everyone.isin(past.bought)))
        if len(self.bidders.ids) < len(everyone):
            worth = worth.subset(everyone.get_indexer(self.bidders.ids))
        self.auction = Auction.checked(worth, self.bidders.bids, budget, buyer.bidding.seed)
        if isinstance(rule, SampledPrices):
            rule = rule.for_bidders(len(self.bidders.ids))
        self._rule = with_quotas(rule, quotas, self.bidders.table, self._terms)
        self._unit = str(VALUES.find(value).unit)

    def audit(self, options: "Options", users: int) -> "Audit":
        """Take the bids as true costs, and try lies by up to this many of the bidders."""
        # Imported here, so that a plain clear starts quickly.
        from market_sim.incentives.auditor import Auditor, sample_of_users

        mechanism = self._terms.around(self._rule, in_lottery_order=True)
        rng = np.random.default_rng(self.auction.seed)
        sample = sample_of_users(mechanism, self.auction, users, rng)
        if len(sample) < len(self.bidders.ids):
            log.info(f"Trying lies by {len(sample):,} random bidders; --users tries more.")
        return Auditor(mechanism, options, progress=True).examine(self.auction, sample)

    def clear(self, cents: bool = True) -> pd.DataFrame:
        """Each winner's id, bid, payment and any chance, in the file's order, by their places."""
        terms, bidders = self._terms.in_cents() if cents else self._terms, self.bidders
        self._in_cents, self._mechanism = cents, terms.around(self._rule, in_lottery_order=True)
        self._played = in_cents(self.auction) if cents else self.auction
        self.outcome = outcome = self._checked_outcome()
        won = bidders.in_file_order(outcome.winners)
        ids, paid = bidders.features.index[won], outcome.payments[won]
        self.fees = terms.fees_in_cents(paid) if cents else paid * terms.fee
        winners = pd.DataFrame({"id": ids, "bid": bidders.bids[won], "payment": paid}, index=won)
        if outcome.chances is not None:
            winners["chance"] = [float(f"{chance:.6g}") for chance in outcome.chances[won]]
        return winners

    def _checked_outcome(self) -> Outcome:
        rule, auction = self._mechanism, self.auction
        outcome = clear_in_cents(rule, auction) if self._in_cents else rule.clear(auction)
        if isinstance(self._rule, ClockWithQuotas) and not len(outcome.winners):
            self._rule.or_refusal(unwrapped(rule, self._played)[1])
        if not at_most((paid := outlay(rule, outcome.payments)) / (1 + 1e-9), auction.budget):
            raise InputError(
                f"{rule.kind} would pay {paid:.10g} of a budget of {auction.budget:.10g}; choose a "
                "mechanism, or parameters, that keep to the budget"
            )
        if outcome.chances is not None and self._past.waves:
            raise InputError(ONE_WAVE_ONLY)
        return outcome

    def tell_totals(self, columns: list[str]) -> None:
        """What was spent, and who was bought by each of these `columns` that has few values."""
        outcome, rule, earlier = self.outcome, self._rule, len(self._past.bought)
        fees = f", with fees of {self.fees.sum():.10g} on top," if self._terms.fee else ""
        paid = f"paid {outcome.payments.sum():.10g}{fees} of {self.auction.budget:.10g}"
        on_top = f", added to {earlier:,} earlier winners" if earlier else ""
        value = f"value {outcome.value:.6g} {self._unit}{on_top}"
        log.info(f"winners: {len(outcome.winners):,}; {paid}; {value}")
        if isinstance(rule, PostedPrice):
            places = places_at(rule.price * (1 + self._terms.fee), self.auction.budget)
            if len(outcome.winners) < min(places, len(self.bidders.ids)):
                log.warning("Money is left, as nobody else accepts this price; --set raises it.")
        if outcome.chances is not None:
            log.info("chance is that of being bought; weight each answer by one over it.")
        if not rule.promises().truthful:
            warn(f"{rule.kind} does not promise truthfulness, so bidders may overstate costs")
        if len(outcome.winners) and len(bought := shares(self.bidders, outcome.winners, columns)):
            lines = aligned([bought.columns, *bought.itertuples(index=False)], text_columns=2)
            wave = " in this wave" if self._past.waves else ""
            log.info("\n".join([f"Who bid, and who was bought{wave}:", *lines]))

    def explain(self, name: str, typed: Table) -> str:
        """After `clear`: why this person won or lost. `typed` is the table with all its rows."""
        ids = self.bidders.ids
        if name in self._past.closed:
            return f"{name} has no part in this wave: they won an earlier wave, or have withdrawn."
        if name not in ids:
            if name in typed.text(self.bidders.roles[0]):
                return f"{name} took no part, because their row has a bad cell and was skipped."
            raise InputError(f"{typed.name}: there is no id {name!r}. {suggest(name, ids)}")
        played = self._mechanism, self._played, self.outcome
        return explain(*played, ids.index(name), name, self._in_cents, self._unit)
