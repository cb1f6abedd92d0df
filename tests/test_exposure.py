"""Exposure against the dense formula, and what a privacy share does to bids and utilities."""

import numpy as np
import pytest
from helpers import scenario

import market_sim as ms
from market_sim.study import build_model

PRIOR = [[0.5, 0.2, 0], [0.2, 1, 0], [0, 0, 0.1]]
NOISY = {"epsilon": 4, "clip": [-3, 3]}


def study(aggregation, share=0.6, **changes):
    return (
        scenario(
            population={"users": 40, "features": 3, "nonzeros": 3, "groups": 4, "noise_sd": 0.7},
            costs={"distribution": "lognorm", "s": 0.5, "privacy_share": share},
            experimenter={"budget": 4, "prior_cov": PRIOR, "worth": 10},
            mechanisms=["uniform-price"],
            aggregation=aggregation,
            recovery={"method": "none"},
            market="cumulative",
            rounds=3,
        )
        | changes
    )


def dense(model):
    X, released = model.world.population.public.features, model.experimenter.knowledge.released
    K = X @ PRIOR @ X.T + 0.49 * np.eye(len(X))
    G = np.zeros((len(released.sizes), len(X)))
    G[released.batch_of, model.market.register.owners[released.members]] = released.weights
    G /= G.sum(axis=1, keepdims=True)
    told = K @ G.T @ np.linalg.solve(G @ K @ G.T + np.diag(released.added_variance), G @ K)
    return np.diag(told) / np.diag(K)


@pytest.mark.parametrize(
    ("aggregation", "changes"),
    [
        ({"release": "individual"}, {}),
        ({"release": "individual", **NOISY}, {}),
        ({"min_group_size": 3}, {}),
        ({"min_group_size": 2, "batches": "designed", **NOISY}, {}),
        (
            {"min_group_size": 2, "batches": "designed"},
            {
                "mechanisms": ["posted-price-random"],
                "market": "repeated",
                "experimenter": {"budget": 15, "prior_cov": PRIOR, "worth": 10},
            },
        ),
        ({"min_group_size": 2}, {"strategies": [{"kind": "truthful", "lies": {"exaggerate": 3}}]}),
    ],
)
def test_exposure_and_who_bears_it(aggregation, changes):
    model, before, sold = (
        build_model(study(aggregation, **changes)),
        np.zeros(40),
        np.zeros(40, bool),
    )
    for _ in range(3):
        model.step()
        played, row, now = model.played, model.observer.row, dense(model)
        np.testing.assert_allclose(
            model.observer.users["exposure"], now[played.sellers], atol=1e-12
        )
        losses, sold = 0.6 * played.costs * (now - before), sold | played.won
        borne = 0.4 * played.costs * played.won + losses
        np.testing.assert_allclose(played.utilities, played.payments - borne, atol=1e-12)
        assert row["unpaid_loss"] == pytest.approx(losses[~sold].sum())
        assert row["true_cost"] == pytest.approx(borne.sum() - losses[~sold].sum())
        assert row["welfare"] == pytest.approx(10 * row["value"] - borne.sum())
        assert row["welfare"] == pytest.approx(
            row["surplus"] + row["seller_gain"] - row["unpaid_loss"]
        )
        assert row["bystander_exposure"] == pytest.approx(now[~sold].mean())
        assert row["welfare_share"] is None
        before, sold = (now, sold) if model.market.cumulative else (0 * now, sold & False)
    totals = model.observer.totals()
    assert now.min() > 0 and totals["exposure"] == pytest.approx(now)
    assert [user.earnings for user in model.users] == pytest.approx(totals["earned"])


def test_a_single_row_gives_a_person_away_and_their_neighbour_by_the_squared_correlation():
    people = {"users": 2, "features": 3, "nonzeros": 3, "groups": 1, "noise_sd": 0.7}
    model = build_model(
        study({"release": "individual"}, population=people, mechanisms=[lambda a: a.award([0], 4)])
    )
    model.step()
    X = model.world.population.public.features
    K = X @ PRIOR @ X.T + 0.49 * np.eye(2)
    assert model.observer.users["exposure"] == pytest.approx([1, K[0, 1] ** 2 / K[0, 0] / K[1, 1]])


@pytest.mark.parametrize(("size", "noise"), [(1, {}), (4, {}), (4, NOISY)])
def test_honest_sellers_ask_for_what_selling_would_add(size, noise):
    model = build_model(study({"min_group_size": size, "batches": "designed", **noise}))
    laplace = 2 * (6 / 4 / size) ** 2 if noise else 0
    revealed, known = (0.49 / size**2) / (0.49 / size + laplace), np.zeros(40)
    for _ in range(2):
        model.step()
        played = model.played
        asked = played.costs * (0.4 + 0.6 * (1 - known) * revealed)
        assert played.bids[played.sellers] == pytest.approx(asked[played.sellers])
        row, known = model.observer.row, dense(model)
        assert (row["misreports"], row["truthfulness_violations"], row["value_lost"]) == (0, 0, 0)


def test_the_honest_run_has_the_same_privacy():
    rules = {"min_group_size": 2}
    honest, lying = (ms.run(study(rules, strategies=[kind])) for kind in ("truthful", "markup"))
    assert lying.totals.baseline_earned.tolist() == pytest.approx(honest.totals.earned.tolist())
    assert (honest.totals.earned < 0).any()


def test_nothing_is_worked_out_unless_it_is_asked_for(monkeypatch):
    asked = ms.run(study({}, 0), overrides={"log.exposure": True})
    for module in ("rules.market", "observation.observation"):
        monkeypatch.setattr(f"market_sim.market.{module}.exposures", None)
    plain = ms.run(study({}, 0))
    assert plain.users.exposure.isna().all() and (asked.users.exposure > 0).all()
    assert not plain.rounds.unpaid_loss.any() and plain.users.utility.equals(asked.users.utility)


def test_rewards_include_the_loss_and_equilibria_refuse_it():
    changes = {"costs.privacy_share": 0.5, "rounds": 1}
    with pytest.warns(UserWarning, match="a privacy share"):
        env = ms.vector_env("ten-sellers", controlled=[0], overrides=changes)
    env.reset(seed=1)
    assert env.step([4])[1] < 0
    with pytest.raises(ms.InputError, match="cannot honour costs.privacy_share"):
        ms.equilibrium("ten-sellers", overrides=changes)
