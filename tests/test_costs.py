"""A `[costs]` table that sets one key keeps the defaults of the others."""

import pytest
from helpers import scenario

import market_sim as ms
from market_sim.population import Costs
from market_sim.study.expansion import expand

LAW = {"distribution": "lognorm", "s": 0.5}


@pytest.mark.parametrize(
    "keys", [{}, {"privacy_share": 0.5}, {"redraw": True}, {"scale": 20}, {"s": 1}, {"path": None}]
)
def test_the_law_is_the_default_unless_another_source_is_given(keys):
    assert Costs(**keys) == Costs.parse(LAW | keys)


def test_another_source_takes_nothing_from_the_default_law():
    assert Costs(column="price").law is None
    assert Costs(distribution="expon").law.model_dump() == {"distribution": "expon"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scal": 2}, "Did you mean 'scale'"),
        ({"s": 1, "colum": "price"}, "Did you mean 'column'"),
        ({"s": -1}, "lognorm does not accept"),
        ({"column": "price", "scale": 2}, "unknown key 'scale'"),
        ({"column": "price", "distribution": "expon"}, "either distribution or column"),
        ({"format": {"encoding": "utf-8"}}, "add its path"),
    ],
)
def test_senseless_costs_are_refused(keys, message):
    with pytest.raises(ms.InputError, match=message):
        expand(scenario(costs=keys))


def test_an_override_and_a_sweep_keep_the_default_law():
    study = expand(scenario(sweep={"costs.scale": [1, 20]}), {"costs.redraw": True})
    for point, median in zip(study.points, (1, 20), strict=True):
        assert point.scenario.costs == Costs.parse(LAW | {"scale": median, "redraw": True})
        assert point.scenario.costs.law.frozen().median() == pytest.approx(median)
