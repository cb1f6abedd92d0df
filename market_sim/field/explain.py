"""Why one person won or lost, in plain words."""

import numpy as np

from market_sim.core.numeric import Floats, at_most, per
from market_sim.core.wording import counted
from market_sim.mechanisms import Auction, Mechanism, Outcome
from market_sim.mechanisms.quotas import ClockWithQuotas
from market_sim.mechanisms.response import Response
from market_sim.mechanisms.terms import Terms, WithTerms, floor_to_cent, unwrapped


def explain(
    mechanism: Mechanism,
    auction: Auction,
    outcome: Outcome,
    user: int,
    name: str,
    cents: bool,
    unit: str = "nats",
) -> str:
    """Every figure comes from rerunning the auction with only this person's bid changed."""

    def money(amount: float) -> str:
        return f"{amount:.2f}" if cents else f"{amount:.8g}"

    bid = float(auction.bids[user])
    won = user in outcome.winners
    response = Response(mechanism, auction, user, bid).search()
    result = f"won, and is paid {money(outcome.payments[user])}" if won else "lost"
    rounded = ", in whole cents," if cents else ""
    rule, net = unwrapped(mechanism, auction)
    if isinstance(rule, ClockWithQuotas) and not any(user in q.members for q in rule.quotas):
        rule = rule.others or rule
    lines = [f"{name} bid {money(bid)}{rounded} and {result}.", f"The rule: {rule.summary()}"]
    terms = mechanism.terms if isinstance(mechanism, WithTerms) else Terms()
    if bid < terms.min_payment:
        lines.append(f"Their bid counts as the least payment, {money(terms.min_payment)}.")
    if isinstance(rule, ClockWithQuotas):
        for quota in (quota for quota in rule.quotas if user in quota.members):
            bought = np.isin(quota.members, outcome.winners).sum()
            lines.append(
                f"They count towards {quota.name}: {bought} won, for a quota of {quota.least}."
            )
    if not auction.value.useful[user]:
        return "\n".join([*lines, "Their data adds no information, so no bid would have won."])
    if terms.max_payment and bid > terms.max_payment:
        lines.append(f"Their bid is above the greatest payment, {money(terms.max_payment)}.")
    elif at_most(net.bids[user], net.budget):
        values = auction.value.singles
        setting = "Alone"
        if not auction.value.submodular:  # one answer alone may teach nothing
            values = _marginal_values(auction, outcome)
            setting = "Beside the winners"
        merit = per(values, net.bids)
        rank = 1 + int(np.sum(merit[net.eligible] > merit[user]))
        lines.append(
            f"{setting}, their data is worth {values[user]:.4g} {unit}, which ranks "
            f"{rank} of {len(net.eligible)} eligible bidders in value for money. "
            "It adds less next to people with similar data. "
            f"The auction had {counted(len(outcome.winners), 'winner')}."
        )
    else:
        fee = ", with the fee," if terms.fee else ""
        lines.append(f"Their bid{fee} is above the whole budget of {money(auction.budget)}.")
    if not (winning := response.winning_bids()):
        lines.append("None of the bids tried would have won, not even zero: others came first.")
        return "\n".join(lines)
    highest = winning[-1]
    if cents:  # the search stops just short of the edge, which may itself be a whole cent
        highest = floor_to_cent(highest * (1 + 2e-9))
        if not response.at(highest)[0]:
            highest -= 0.01
    lines.append(f"With the other bids unchanged, the highest bid that wins is {money(highest)}.")
    if any(not wins and at < highest * (1 - 1e-6) for at, (wins, _) in response.tried.items()):
        lines.append("Some lower bids lose: this rule is not monotone.")
    elif not won:
        lines.append(f"They lost because they asked {money(bid - highest)} more than that.")
    else:
        lines.append("They won because they asked no more than that.")
    return "\n".join(lines)


def _marginal_values(auction: Auction, outcome: Outcome) -> Floats:
    """What each user adds to the winners other than themselves."""
    basket = auction.value.basket(outcome.winners)
    values = np.zeros(len(auction.bids))
    losers = np.setdiff1d(np.arange(len(values)), outcome.winners)
    values[outcome.winners] = basket.losses(outcome.winners)
    values[losers] = basket.gains(losers)
    return values
