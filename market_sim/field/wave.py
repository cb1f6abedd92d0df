"""One wave of a real study: an auction among a table of bidders."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from market_sim.core import recommended
from market_sim.core.errors import InputError, log, suggest, warn
from market_sim.core.numeric import at_most
from market_sim.field import batches
from market_sim.field.batches import ONE_WAVE_ONLY, read_earlier
from market_sim.field.bidders import Bidding, read_bidders, valued
from market_sim.field.explain import explain
from market_sim.field.subgroups import with_quotas
from market_sim.incentives.auditor import Auditor, sample_of_users
from market_sim.incentives.report import Audit
from market_sim.incentives.trial import Options
from market_sim.market.buyer.valuations import VALUES
from market_sim.mechanisms import Auction, create
from market_sim.mechanisms.base import Outcome
from market_sim.mechanisms.quotas import ClockWithQuotas
from market_sim.mechanisms.terms import are_few_cents, clear_in_cents, in_cents
from market_sim.tables import Table


class Wave:
    """The auction among these bids, ready to `clear`. `already` has earlier waves' winners."""

    def __init__(
        self,
        bids: Table,
        budget: float,
        bidding: Bidding,
        mechanism: Any = "recommended",
        parameters: dict[str, Any] | None = None,
        already: Sequence[Table] = (),
    ) -> None:
        kind, parameters, usual_value = recommended.resolved(mechanism, parameters or {})
        rule, value = create(kind, **parameters), bidding.value or usual_value
        self._bids, self._bidding, self._is_later = bids, bidding, bool(already)
        self.bidders = bidders = read_bidders(bids, bidding)
        self.earlier = read_earlier(already, bidders)
        worth = valued(bidders, bidding, value, self.earlier.users)
        self.auction = Auction.checked(worth, bidders.bids, budget, bidding.seed)
        self.mechanism = with_quotas(rule, bidding.quota, bidders.table)
        self._unit = str(VALUES.find(value).unit)

    def audit(self, options: Options, users: int) -> Audit:
        """Take the bids as true costs, and try lies by up to this many of the bidders."""
        rng = np.random.default_rng(self._bidding.seed)
        sample = sample_of_users(self.mechanism, self.auction, users, rng)
        if len(sample) < len(self.bidders.ids):
            log.info(f"Trying lies by {len(sample):,} random bidders; --users tries more.")
        return Auditor(self.mechanism, options, progress=True).examine(self.auction, sample)

    def clear(self, cents: bool | None = None, batch_size: int | None = None) -> pd.DataFrame:
        """A row for each winner, in the file's order. It pays whole cents unless told not to."""
        bidders = self.bidders
        if cents is None and are_few_cents(bidders.bids):
            raise InputError(
                f"{self._bids.name}: the typical bid is only a few cents, so rounding would help "
                "to choose the winners; add --cents to pay whole cents, or --no-cents to pay exact "
                "amounts"
            )
        if batch_size and not bidders.feature_names:
            raise InputError(
                f"{self._bids.name}: no column is being used as a feature, so `recover` would have "
                "nothing to fit; add such a column, or leave out --batch-size"
            )
        self._in_cents = cents is not False
        self._played = in_cents(self.auction) if self._in_cents else self.auction
        self.outcome = outcome = self._checked_outcome()
        won, chances = outcome.winners, outcome.chances
        paid = [Decimal(f"{p:.2f}") if self._in_cents else p for p in outcome.payments[won]]
        ids = [bidders.ids[user] for user in won]
        winners = pd.DataFrame({"id": ids, "bid": bidders.bids[won], "payment": paid}, index=won)
        if chances is not None:
            winners["chance"] = [float(f"{chance:.6g}") for chance in chances[won]]
        if batch_size:
            public = bidders.public(self._bidding)
            winners["batch"] = batches.assign_batches(
                public, won, batch_size, self.earlier, chances
            )
        self._tell_totals()
        self.winners = winners.loc[bidders.in_file_order(won)]
        return self.winners

    def _checked_outcome(self) -> Outcome:
        rule, budget = self.mechanism, self.auction.budget
        outcome = clear_in_cents(rule, self.auction) if self._in_cents else rule.clear(self.auction)
        if isinstance(rule, ClockWithQuotas) and not len(outcome.winners):
            rule.or_refusal(self._played)
        if not at_most((paid := outcome.payments.sum()) / (1 + 1e-9), budget):
            raise InputError(
                f"{rule.kind} would pay {paid:.10g} of a budget of {budget:.10g}; choose a "
                "mechanism, or parameters, that keep to the budget"
            )
        if outcome.chances is not None and self._is_later:
            raise InputError(ONE_WAVE_ONLY)
        return outcome

    def _tell_totals(self) -> None:
        outcome, rule, earlier = self.outcome, self.mechanism, len(self.earlier.users)
        paid = f"paid {outcome.payments.sum():.10g} of {self.auction.budget:.10g}"
        on_top = f", added to {earlier:,} earlier winners" if earlier else ""
        value = f"value {outcome.value:.6g} {self._unit}{on_top}"
        log.info(f"winners: {len(outcome.winners):,}; {paid}; {value}")
        if outcome.chances is not None:
            log.info("chance is that of being bought; weight each answer by one over it.")
        if not rule.promises().truthful:
            warn(f"{rule.kind} does not promise truthfulness, so bidders may overstate costs")

    def explain(self, name: str) -> str:
        """After `clear`: why this person won or lost."""
        table, ids = self._bids, self.bidders.ids
        if name not in ids:
            if name in table.text(table.column(self._bidding.id)):
                return f"{name} took no part, because their row has a bad cell and was skipped."
            raise InputError(f"{table.name}: there is no id {name!r}. {suggest(name, ids)}")
        if (user := ids.index(name)) in self.earlier.users:
            return f"{name} was bought in an earlier wave, so has no part in this one."
        text = explain(
            self.mechanism, self._played, self.outcome, user, name, self._in_cents, self._unit
        )
        if user in self.winners.index and "batch" in self.winners:
            text += f"\nTheir answer goes into batch {self.winners['batch'][user]}."
        return text

    def save_template(self, path: Path | None = None, overwrite: bool = False) -> Path:
        """After `clear` with a batch size: write every wave's batches, for their mean answers."""
        users = np.r_[self.earlier.users, self.winners.index]
        numbers = np.r_[self.earlier.batches, self.winners["batch"]]
        text = batches.template(self.bidders, users, numbers, self.outcome.chances)
        path = batches.save_template(text, path, overwrite)
        count, features = numbers.max(), len(self.bidders.feature_names)
        if known := self.earlier.batches.max(initial=0):
            log.info(
                f"Batches 1 to {known} are those of earlier waves; copy any means that you have."
            )
        if unbatched := (numbers == 0).sum():
            warn(f"{unbatched:,} earlier winners have no batch, so are left out of them")
        if count < features + 2:
            warn(
                f"{count} batches are too few to determine {features} coefficients and an "
                "intercept, with intervals; buy more, or use fewer features"
            )
        log.info(f"{path} has a row for each of the {count} batches.")
        return path
