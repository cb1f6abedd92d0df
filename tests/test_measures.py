"""Every logged number, against a value worked out by hand or by an independent formula."""

import numpy as np
import pytest
from helpers import log_det, scenario, ten_people
from scipy.special import expit

import market_sim as ms
from market_sim.market.rules.streams import Purpose
from market_sim.mechanisms.posted_price import PostedPrice
from market_sim.strategies import Strategy
from market_sim.study import build_model

MARKUP = [{"kind": "markup", "factor": 1.5}]


def assert_row(row, **expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def stepped(given, rounds=1):
    model = build_model(given)
    for _ in range(rounds):
        model.step()
    return model


@pytest.fixture(scope="module")
def inflated():
    """Bids are 1.5, 3, 4.5 and so on, so 7 buys two people where the truth buys three."""
    return ms.run(ten_people(strategies=MARKUP, audit={"users": "all"}, rounds=2))


def test_money_and_value(inflated):
    row = inflated.rounds.iloc[1]
    assert_row(row, round=2, budget=7, sellers=10, winners=2, payments=4.5, true_cost=3, spent=4.5)
    assert_row(row, budget_used=4.5 / 7, value=2, total_value=2, misreports=10, mean_markup=1.5)
    assert_row(row, benchmark_value=3, efficiency=2 / 3, truthful_value=3, value_lost=1)


def test_the_audit(inflated):
    """The first two users could have asked 4 and 4.5, and they earned 0.5 and 1."""
    row, users = inflated.rounds.iloc[0], inflated.users.head(3)
    assert_row(row, audited=10, truthfulness_violations=2, max_regret=3, worst_user=0, worst_bid=4)
    assert_row(row, equilibrium_gap=((3 - 0.5) + (2.5 - 1)) / 10)
    assert users.regret.tolist() == pytest.approx([3, 2.5, 0])
    assert users.best_bid.tolist() == pytest.approx([4, 4.5, 3])


def test_users_and_totals():
    """Two win at a uniform price either way. Lying raises it from 3 to 3.5."""
    changes = {"mechanisms": ["uniform-price"], "audit": {"users": "all"}, "rounds": 2}
    results = ms.run(ten_people(strategies=MARKUP, **changes))
    row = results.users.iloc[11]
    assert row[["user", "group", "strategy", "won"]].tolist() == [1, "b", "markup", True]
    assert_row(row, round=2, cost=2, bid=3, payment=3.5, utility=1.5, baseline_utility=1)
    assert_row(row, truthful_utility=1.5)
    assert results.totals.earned[:3].tolist() == [5, 3, 0]
    assert results.totals.baseline_earned[:3].tolist() == [4, 2, 0]
    for rounds in (None, (2, 2)):
        assert_row(results.earnings(rounds=rounds).iloc[0], mean=0.4, gain=0.1)
    assert results.earnings("group")["mean"].tolist() == pytest.approx([0.5, 0.3])


def test_a_ring_s_transfers():
    """The winners earn 2 and 1, and all ten share that."""
    ring = [{"kind": "ring", "factors": [1.0]}]
    results = ms.run(ten_people(strategies=ring, mechanisms=["uniform-price"]))
    assert results.users.transfer[:3].tolist() == pytest.approx([-1.7, -0.7, 0.3])
    assert results.totals.earned.tolist() == pytest.approx([0.3] * 10)
    assert results.earnings("group", rounds=(1, 1))["mean"].tolist() == pytest.approx([0.3, 0.3])


def test_underpaying_and_overspending():
    def careless(auction):
        return auction.award([0, 1, 2], [9.0, 1.5, 2.5])

    row = ms.run(ten_people(mechanisms=[careless])).rounds.iloc[0]
    assert_row(row, rationality_violations=2, budget_overrun=6, payments=13)


def test_running_totals_of_a_cumulative_market():
    """Costs 1 to 3 go first, then 4, then 5. A batch needs three of a team, and they alternate."""
    changes = {"market": "cumulative", "rounds": 3, "aggregation": {"min_group_size": 3}}
    rounds = ms.run(ten_people(**changes)).rounds
    assert rounds.sellers.tolist() == [10, 7, 6]
    assert rounds.spent.tolist() == [6, 10, 15]
    assert rounds.total_value.tolist() == [3, 4, 5]
    assert rounds.stranded.tolist() == [6, 10, 6]


def test_released_and_lost_information():
    """Team a's winners have x = 3 and 2, and team b's has x = −1."""
    beliefs = {"budget": 7, "noise_sd": 2.0, "prior_cov": 3.0}
    row = ms.run(ten_people(experimenter=beliefs)).rounds.iloc[0]
    released, as_rows = (0.5 * np.log1p(3 / 4 * total) for total in (2 * 2.5**2 + 1, 9 + 4 + 1))
    assert_row(row, released_information=released, information_lost=as_rows - released)


def test_the_bound_and_the_ceiling():
    """For alike users the bound buys fractions. On U(1, 2), the virtual cost is 2c − 1."""
    people = {"users": 12, "features": 1, "nonzeros": 1, "groups": 1}
    people |= {"group_means": "sign", "scatter": 0}
    changes = {"costs": {"distribution": "uniform", "loc": 1}, "mechanisms": ["knapsack"]}
    model = stepped(
        scenario(population=people, benchmarks={"bound": True, "ceiling": True}, **changes)
    )
    costs, row = np.sort(model.played.costs), model.observer.row
    whole, virtual = (costs.cumsum() <= 6).sum(), ((2 * costs - 1).cumsum() <= 6).sum()
    fraction = (6 - costs[:whole].sum()) / costs[whole]
    value, bound, ceiling = 0.5 * np.log1p([whole, whole + fraction, virtual])
    assert ceiling < value < bound
    assert_row(row, value=value, ceiling_value=ceiling, of_ceiling=value / ceiling)
    assert (row["bound_value"], row["of_bound"]) == pytest.approx((bound, value / bound), rel=2e-4)


def test_ridge_recovery_weighs_batches_by_their_size():
    model = stepped(scenario(recovery={"method": "ridge"}, mechanisms=["knapsack"]))
    population, won = model.world.population, model.played.winners
    X, groups, beta = (
        population.public.features[won],
        population.public.groups[won],
        population.beta,
    )
    members = np.array([groups == group for group in np.unique(groups)])
    sizes = members.sum(axis=1)
    assert len(set(sizes)) > 1
    M, v = members @ X / sizes[:, None], members @ model.world.answers[won] / sizes
    fit = np.linalg.solve(np.eye(4) + M.T * sizes @ M, M.T * sizes @ v)
    strangers, answers = population.held_out
    assert_row(
        model.observer.row,
        recovery_error=np.linalg.norm(fit - beta) / np.linalg.norm(beta),
        recovery_bias=fit @ beta / (beta @ beta) - 1,
        support_errors=(np.sign(fit) != np.sign(beta)).sum(),
        prediction_rmse=np.sqrt(np.mean((strangers @ fit - answers) ** 2)),
    )
    assert model.observer.row["support_errors"] >= 2


def test_the_coefficients_table_holds_the_truth_and_the_last_estimate():
    given = scenario(recovery={"method": "ridge"}, market="cumulative")
    table, model = ms.run(given).coefficients, stepped(given, 3)
    assert table.feature.tolist() == ["x0", "x1", "x2", "x3"]
    assert table.true.tolist() == model.world.population.beta.tolist()
    assert table.estimate.to_numpy() == pytest.approx(model.experimenter.knowledge.estimate.coef)


def test_yes_no_predictions_are_chances():
    people = {"users": 60, "features": 3, "binary": True}
    changes = {"recovery": {"method": "logistic"}, "aggregation": {"release": "individual"}}
    model = stepped(scenario(population=people, experimenter={"budget": 60}, **changes))
    strangers, answers = model.world.population.held_out
    chances = expit(strangers @ model.experimenter.knowledge.estimate.coef)
    assert_row(
        model.observer.row,
        accuracy=np.mean((chances > 0.5) == answers),
        prediction_rmse=np.sqrt(np.mean((chances - answers) ** 2)),
    )


def test_half_of_a_balanced_audit_is_winners():
    users = ms.run(ten_people(audit={"users": 4}, rounds=6)).users.dropna(subset="regret")
    assert users.groupby("round").won.sum().tolist() == [2] * 6
    assert users.user.nunique() > 4


def test_each_purpose_and_round_has_its_own_numbered_stream():
    """Published results rest on these numbers: costs 1, noise 2, strategies 3 and coins 4."""

    def stream(purpose, index):
        return np.random.SeedSequence(9, spawn_key=(0, purpose, index))

    def normal(purpose, index):
        return np.random.default_rng(stream(purpose, index)).standard_normal(30)

    costs = {"distribution": "lognorm", "s": 1.0, "redraw": True}
    model = build_model(scenario(seed=9, costs=costs, strategies=[{"kind": "noisy", "sd": 1.0}]))
    population, bidding = model.world.population, np.random.default_rng(stream(3, 1))
    for round in (1, 2, 3):
        model.step()
        assert model.played.auction.seed == stream(4, round).generate_state(1)[0]
        noise = model.world.answers - population.public.features @ population.beta
        assert noise == pytest.approx(normal(2, round))
        assert np.log(model.played.costs) == pytest.approx(normal(1, round))
        markups = model.played.bids / model.played.costs
        assert np.log(markups) == pytest.approx(bidding.standard_normal(30))


def test_a_cumulative_market_keeps_its_answers_and_a_repeated_one_forgets():
    kept, forgotten = (stepped(scenario(market=kind), 3) for kind in ("cumulative", "repeated"))
    assert kept.world.answers.tolist() == stepped(scenario()).world.answers.tolist()
    assert forgotten.aggregator.released.sizes.sum() == len(forgotten.played.winners) > 0


@pytest.mark.parametrize("steer", [False, True])
def test_group_values_follow_the_releases_or_the_doubt(steer):
    value = {"kind": "group-information", "steer": steer}
    model = stepped(scenario(market="cumulative", value=value, mechanisms=["uniform-price"]))
    knowledge = model.experimenter.knowledge
    X, groups, released = knowledge.public.features, knowledge.public.groups, knowledge.released
    means = np.array([X[groups == group].mean(axis=0) for group in groups])
    posterior = np.linalg.inv(np.eye(4) + released.features.T * released.sizes @ released.features)
    expected = log_det(means, [0, 1, 2], prior=knowledge.doubt() if steer else posterior)
    assert model.experimenter.value()([0, 1, 2]) == pytest.approx(expected)


def test_summaries_use_the_named_baseline_and_window():
    """While everyone holds out, the two pay 1 × 2 and 2 × 3.5; after that, 2 × 2 and 2 × 3."""
    changes = {"mechanisms": [{"kind": "posted-price", "price": 2}, "uniform-price"], "rounds": 4}
    results = ms.run(
        ten_people(strategies=[{"kind": "patient", "until": 2, "factor": 1.5}], **changes)
    )
    assert results.summary("payments")["mean"].tolist() == [3.5, 6.25]
    assert results.summary("payments").difference.tolist() == [0, 2.75]
    assert results.summary("payments", baseline="uniform-price").difference.tolist() == [-2.75, 0]
    assert results.summary("payments", rounds=(2, 3))["mean"].tolist() == [4, 6]


@pytest.mark.parametrize("market", ["cumulative", "repeated"])
def test_what_has_been_learned_counts_as_its_last_value_if_cumulative(market):
    results = ms.run(scenario(market=market, recovery={"method": "ridge"}))
    learned = ["recovery_error", "recovery_bias", "prediction_rmse", "released_information"]
    learned += ["total_value", "spent"]
    rounds = results.rounds[learned]
    expected = rounds.iloc[-1] if market == "cumulative" else rounds.mean()
    assert results.summary(learned)["mean"].tolist() == pytest.approx(expected.tolist())
    assert results.summary("value")["mean"][0] == pytest.approx(results.rounds.value.mean())


def test_streams_are_never_renumbered():
    names = "POPULATION COSTS NOISE STRATEGIES MECHANISM AUDIT TURNOVER GROUP_COSTS ESTIMATION"
    names += " RELEASE NEWCOMERS"
    assert [Purpose(number).name for number in range(11)] == names.split()


def test_the_ceiling_knows_each_group_s_cost_factor():
    """With costs f·U(1, 2), the virtual cost is 2c − f."""
    costs = {"distribution": "uniform", "loc": 1, "group_spread": 1}
    changes = {"value": {"kind": "symmetric", "power": 1}, "benchmarks": {"ceiling": True}}
    model = stepped(scenario(costs=costs, experimenter={"budget": 20}, **changes))
    virtual = np.sort(2 * model.played.costs - model.world.cost_factors)
    assert model.observer.row["ceiling_value"] == (virtual.cumsum() <= 20).sum()


def test_the_benchmark_follows_redrawn_costs():
    given = scenario(mechanisms=["knapsack"], costs={"distribution": "expon", "redraw": True})
    assert ms.run(given).rounds.efficiency.tolist() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("kind", ["group-information", "batch-information"])
def test_group_values_count_the_answers_that_are_waiting(kind):
    """Team a's mean x is −0.8. Two of its answers wait, so a third completes a batch."""
    beliefs = {"budget": 7, "noise_sd": 1.0, "prior_cov": 1.0}
    changes = {"market": "cumulative", "aggregation": {"min_group_size": 3}, "value": kind}
    pick = [lambda auction: auction.award([0, 2], 3.0)]
    model = stepped(ten_people(experimenter=beliefs, mechanisms=pick, **changes))
    already = np.log1p(2 * 0.8**2) if kind == "group-information" else 0
    assert model.experimenter.value()([4]) == pytest.approx(0.5 * (np.log1p(3 * 0.8**2) - already))


def test_yes_no_answers_are_valued_at_the_current_estimate():
    changes = {"recovery": {"method": "logistic"}, "aggregation": {"release": "individual"}}
    changes |= {"value": "logistic", "market": "cumulative", "experimenter": {"budget": 30}}
    experimenter = stepped(
        scenario(population={"users": 40, "binary": True}, **changes)
    ).experimenter
    knowledge = experimenter.knowledge
    X, bought = knowledge.public.features, list(knowledge.bought)
    chances = expit(X @ knowledge.estimate.coef)
    rows, new = X * np.sqrt(chances * (1 - chances))[:, None], min(set(range(40)) - set(bought))
    expected = log_det(rows, [*bought, new]) - log_det(rows, bought)
    assert experimenter.value()([new]) == pytest.approx(expected)


def test_a_mechanism_s_own_estimator_is_told_the_bins():
    own = {"kind": "knapsack", "recovery": {"method": "ridge"}}
    model = stepped(
        scenario(mechanisms=[own], aggregation={"release": "histogram", "bin_width": 3})
    )
    released = model.aggregator.released
    weighted = released.features.T * released.sizes / (1 + 3**2 / 12)
    fit = np.linalg.solve(np.eye(4) + weighted @ released.features, weighted @ released.answers)
    assert model.experimenter.knowledge.estimate.coef == pytest.approx(fit)


def test_a_mechanism_that_learns_is_carried_to_the_next_round():
    class Rising(PostedPrice):
        def after(self, auction):
            return self.model_copy(update={"price": self.price + 1})

    rounds = ms.run(ten_people(mechanisms=[{"kind": Rising, "price": 1}], rounds=3)).rounds
    assert rounds.payments.tolist() == [1, 4, 6]


def test_hindsight_gives_the_utility_of_another_bid():
    seen = []

    class Rueful(Strategy):
        sees = "counterfactuals"

        def bids(self, situation):
            return situation.costs

        def learn(self, feedback):
            seen.extend(feedback.hindsight.utility(1, bid) for bid in (2.5, 6))

    ms.run(ten_people(strategies=[Rueful]))
    assert seen == [0.5, 0]
