"""Users on a network who copy their neighbours' bids, and leave when they keep losing."""

from typing import Any

import mesa
import networkx as nx

from market_sim.market import User

PATIENCE = 8
"""A user leaves after losing this many rounds in a row."""


def network_of(model: mesa.Model) -> Any:
    """A small world in which each user has about four neighbours. It is made on first use."""
    if not hasattr(model, "network"):
        size = len(model.users)
        seed = int(model.rng.integers(2**31))
        model.network = nx.watts_strogatz_graph(size, min(4, size), 0.1, seed=seed)
    return model.network


class Copycat(User):
    """Bids the markup that earned most last round, among themselves and their neighbours."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.markup = self.last_markup = self.rng.uniform(1, 2)
        self.last_gain = 0.0
        self.losses = 0

    def step(self) -> None:
        if self.losses >= PATIENCE:
            self.remove()
            return
        neighbours = [self.model.users[place] for place in network_of(self.model)[self.position]]
        self.markup = max([self, *neighbours], key=lambda user: user.last_gain).last_markup

    def bid(self) -> float:
        return float(self.markup * self.cost)

    def settle(self, won: bool, payment: float) -> None:
        self.last_markup = self.markup
        self.last_gain = self.utility(won, payment, self.cost)
        self.losses = 0 if won else self.losses + 1
