"""What a careful NumPy user would write: vectorised, with rank-one updates."""

import mesa
import numpy as np


class Leverages:
    """Every user's zᵀA⁻¹z, kept up to date in O(nd) per change."""

    def __init__(self, z, inverse):
        self.z, self.inverse = z, inverse
        self.of = np.einsum("ij,ij->i", z @ inverse, z)

    def change(self, user, sign):
        direction = self.inverse @ self.z[user]
        step = sign / (1 + sign * self.of[user])
        self.of -= step * (self.z @ direction) ** 2
        self.inverse -= step * np.outer(direction, direction)


def proportional_share(z, bids, budget, absent=None):
    """The winners, or the threshold of the `absent` user."""
    leverages, out = Leverages(z, np.eye(z.shape[1])), [] if absent is None else [absent]
    value = price = 0.0
    while True:
        gains = 0.5 * np.log1p(leverages.of)
        scores = gains / bids
        scores[out] = -1
        best = scores.argmax()
        if absent is not None:
            fair = budget / 2 * gains[absent] / (value + gains[absent])
            price = max(price, min(fair, gains[absent] / scores[best]))
        if bids[best] > budget / 2 * gains[best] / (value + gains[best]):
            return out if absent is None else price
        out.append(best)
        value += gains[best]
        leverages.change(best, 1)


def knapsack(z, bids, budget):
    leverages, chosen = Leverages(z, np.eye(z.shape[1])), []
    singles, value, left = 0.5 * np.log1p(leverages.of) * (bids <= budget), 0.0, budget
    while True:
        gains = 0.5 * np.log1p(leverages.of)
        scores = gains / bids * (bids <= left)
        scores[chosen] = 0
        best = scores.argmax()
        if not scores[best]:
            return chosen if value >= singles.max() else [singles.argmax()]
        chosen.append(best)
        value, left = value + gains[best], left - bids[best]
        leverages.change(best, 1)


def grid_regret(z, costs, budget, user):
    """Pay-as-bid regret from full reruns at 50 bids."""
    bids, best = costs.copy(), 0.0
    for bid in costs[user] * np.linspace(1, 3, 50):
        bids[user] = bid
        if user in knapsack(z, bids, budget):
            best = max(best, bid - costs[user])
    return best


def deferred_acceptance(z, bids, budget):
    """One removal a step. The leaver's row is overwritten by the last, so arrays only shrink."""
    leverages = Leverages(z.copy(), np.linalg.inv(np.eye(z.shape[1]) + z.T @ z))
    users, bids, prices = np.arange(len(z)), bids.copy(), np.full(len(z), float(budget))
    while prices.sum() > budget:
        losses = -0.5 * np.log1p(-leverages.of)
        scores = bids / losses
        leaver = scores.argmax()
        np.minimum(prices, losses * scores[leaver], out=prices)
        leverages.change(leaver, -1)
        columns = users, bids, prices, leverages.z, leverages.of
        for column in columns:
            column[leaver] = column[-1]
        users, bids, prices, leverages.z, leverages.of = (column[:-1] for column in columns)
    payments = np.zeros(len(z))
    payments[users] = prices
    return payments


class IdleUser(mesa.Agent):
    def step(self):
        self.bid = 1.3 * self.cost


class IdleModel(mesa.Model):
    def __init__(self, costs):
        super().__init__(rng=0)
        for cost in costs.tolist():
            user = IdleUser(self)
            user.cost, user.won, user.payment = cost, False, 0.0
        reporters = {name: name for name in ("cost", "bid", "won", "payment")}
        self.datacollector = mesa.DataCollector(agent_reporters=reporters)

    def step(self):
        self.agents.do("step")
        self.datacollector.collect(self)


def microaggregate(X, size):
    labels, left = np.full(len(X), len(X) // size - 1), np.arange(len(X))
    lengths = (X**2).sum(axis=1)
    for batch in range(len(X) // size - 1):
        here = X[left]
        farthest = here[(lengths[left] - 2 * here @ here.mean(axis=0)).argmax()]
        nearest = np.argpartition(lengths[left] - 2 * here @ farthest, size)[:size]
        labels[left[nearest]] = batch
        left = np.delete(left, nearest)
    return labels


def variance_left(X, labels):
    sums = np.zeros((labels.max() + 1, X.shape[1]))
    np.add.at(sums, labels, X)
    return np.trace(np.linalg.inv(np.eye(X.shape[1]) + sums.T / np.bincount(labels) @ sums))
