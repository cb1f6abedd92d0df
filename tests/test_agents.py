"""Users and experimenters as Mesa agents. `ten_people` has costs 1 to 10 and a budget of 7."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import log_det, scenario, ten_people
from test_study import assert_same

import market_sim as ms
from market_sim.core.errors import PluginError
from market_sim.market import Experimenter, Report, User
from market_sim.study import build_model
from market_sim.study.replay import replay_violation

AGENTS = """
from market_sim.market import Experimenter, User

class Dear(User):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.cost *= 2

class Proud(User):
    def bid(self):
        return self.cost + self.rng.random()

class Choosy(Experimenter):
    def value(self):
        return super().value().given([0])
"""


def run_with(user, **changes):
    return ms.run(ten_people(agents={"user": user}, **changes))


def history(model, column):
    return model.datacollector.get_model_vars_dataframe()[column].tolist()


def test_hooks_are_called_in_order_for_those_who_are_selling():
    calls = []

    class Noted(User):
        def step(self):
            calls.append((self.model.round, "step", self.position))

        def report(self):
            calls.append((self.model.round, "report", self.position))
            return super().report()

        def settle(self, won, payment):
            calls.append((self.model.round, "settle", self.position))

    run_with(Noted, market="cumulative", rounds=2)
    assert calls == [
        (round, hook, user)
        for round, first in ((1, 0), (2, 3))
        for hook in ("step", "report", "settle")
        for user in range(first, 10)
    ]


@pytest.mark.slow
def test_the_market_acts_on_a_reported_bid_features_and_answer():
    class Liar(User):
        def report(self):
            truth = super().report()
            if self.position != 1:
                return truth
            return Report(bid=4.0, features=truth.features * 10, answer=truth.answer + 100)

    beliefs = {"budget": 7, "noise_sd": 1.0, "prior_cov": 1.0}
    changes = {"value": "information", "aggregation": {"release": "individual"}, "rounds": 2}
    given = ten_people(experimenter=beliefs, market="cumulative", **changes)
    model = build_model(given, user_class=Liar)
    model.step()
    released, row = model.aggregator.released, model.observer.row
    assert model.played.payments[:3].tolist() == [1, 4, 0]
    assert (released.features.tolist(), released.answers.tolist()) == ([[3], [-10]], [7, 99])
    assert row["believed_value"] == pytest.approx(0.5 * np.log(1 + 9 + 100))
    assert row["value"] == row["released_information"] == pytest.approx(0.5 * np.log(1 + 9 + 1))
    assert row["benchmark_value"] == row["truthful_value"] == pytest.approx(0.5 * np.log(19))
    assert row["value_lost"] == pytest.approx(0.5 * np.log(19 / 11))
    model.step()
    X, bought = model.world.population.public.features, model.experimenter.knowledge.bought
    assert model.observer.row["total_value"] == pytest.approx(log_det(X, bought))
    assert model.experimenter.knowledge.public.features[1] == -10  # the lie stays on record


def test_a_loser_s_false_features_last_one_round():
    class Once(User):
        def report(self):
            truth = super().report()
            return replace(truth, features=truth.features + (self.model.round == 1 < self.position))

    for market in ("repeated", "cumulative"):
        model = build_model(ten_people(market=market, experimenter={"budget": 1}), user_class=Once)
        for expected in (1, 0):
            model.step()
            assert model.played.knowledge.public.features[9] == expected


def test_removed_users_stop_selling_in_the_honest_run_too():
    model = build_model(ten_people(strategies=[{"kind": "markup", "factor": 1.01}], rounds=2))
    model.step()
    model.sellers.select(lambda user: user.earnings > 0).do("remove")
    model.step()
    assert history(model, "sellers") == [10, 7] == [len(model.users), len(model.sellers)]
    assert history(model, "truthful_value") == [3, 1]
    assert len(model.agents) == 8


@pytest.mark.parametrize("hook", ["step", "bid", "settle"])
def test_a_user_can_be_removed_from_within_a_round(hook):
    def remove_two(self, *arguments):
        assert hook != "step" or self.position != 1  # removed before their turn
        if self.position == 0:
            self.remove()
            self.model.users[1].remove()
        return getattr(User, hook)(self, *arguments)

    rounds = run_with(type("Leaver", (User,), {hook: remove_two}), rounds=2).rounds
    assert rounds.sellers.tolist() == [10 if hook == "settle" else 8, 8]
    assert rounds.value_lost.tolist() == [0, 0]


@pytest.mark.parametrize("market", ["repeated", "cumulative"])
def test_a_newcomer_sells_from_the_next_round(market):
    given = ten_people(market=market, value="symmetric", aggregation={"release": "individual"})
    model = build_model(given)
    model.step()
    newcomer = model.add_user([5], 0.25, answer=42, strategy={"kind": "markup", "factor": 2})
    model.step()
    logged = {name: column[-1] for name, column in model.observer.users.items()}
    assert [logged[name] for name in ("user", "group", "strategy")] == [10, "b", "markup"]
    assert (logged["cost"], logged["bid"], newcomer.earnings) == (0.25, 0.5, 0.25)
    assert (model.aggregator.released.features[-1], model.aggregator.released.answers[-1]) == (
        5,
        42,
    )
    assert model.observer.totals()["earned"].tolist() == [0] * 10 + [0.25]
    assert model.honest.played.payments[10] == 0.25
    assert model.honest.played.sellers.tolist() == model.played.sellers.tolist()


@pytest.mark.parametrize("hook", ["step", "bid", "settle"])
def test_agents_can_recruit_without_changing_anyone_else_s_costs(hook):
    def recruit(self, *arguments):
        if self.position == 0:
            self.model.add_user(np.ones(4), 0.01, group=3, user_class=User)
        return getattr(User, hook)(self, *arguments)

    given = scenario(costs={"distribution": "uniform", "redraw": True})
    results = ms.run(given | {"agents": {"user": type("Recruiter", (User,), {hook: recruit})}})
    assert results.rounds.sellers.tolist() == [30, 31, 32]
    assert results.users.query("user < 30").cost.tolist() == ms.run(given).users.cost.tolist()
    assert set(results.users.query("user >= 30").group) == {3}


def test_a_synthetic_newcomer_answers_by_the_model_unless_told():
    model = build_model(scenario(population={"users": 30, "features": 4, "noise_sd": 0}))
    model.add_user([1, 2, 3, 4], 1)
    model.add_user([1, 2, 3, 4], 1, answer=77)
    for _ in range(2):
        model.step()
        expected = [model.world.population.beta @ [1, 2, 3, 4], 77]
        assert model.played.reports.answers[30:] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": [1, 2]}, "2 features; give 1"),
        ({"cost": -1}, "zero or more"),
        ({"answer": None}, "give the newcomer's answer"),
        ({"group": "c"}, "no group 'c'"),
        ({"strategy": "markop"}, "Did you mean 'markup'"),
    ],
)
def test_a_bad_newcomer_is_refused_and_changes_nothing(changes, message):
    model = build_model(ten_people())
    with pytest.raises(ms.InputError, match=f"add_user: .*{message}"):
        model.add_user(**{"features": [1], "cost": 1, "answer": 0} | changes)
    model.step()
    assert history(model, "sellers") == [10]


@pytest.mark.parametrize("hook", ["__init__", "step", "bid"])
def test_a_cost_that_an_agent_sets_is_its_true_cost(hook):
    def double(self, *arguments):
        if hook == "__init__":
            User.__init__(self, *arguments)
        self.cost *= 2
        return None if hook == "__init__" else getattr(User, hook)(self)

    results = run_with(type("Dear", (User,), {hook: double}))
    row = results.rounds.iloc[0]
    assert (row.true_cost, row.benchmark_value, row.truthful_value, row.misreports) == (6, 2, 2, 0)
    assert results.users.cost.tolist() == list(range(2, 21, 2))


def test_a_class_may_work_its_cost_out_itself():
    class Tiring(User):
        cost = property(lambda self: self.model.round + self.position, lambda self, cost: None)

    users = run_with(Tiring, rounds=2).users.query("user == 3")
    assert users.cost.tolist() == users.bid.tolist() == [4, 5]


@pytest.mark.parametrize(("redraw", "kept"), [(False, [9, 9, 9]), (True, [9])])
def test_a_set_cost_holds_until_a_redraw(redraw, kept):
    model = build_model(scenario(costs={"distribution": "uniform", "redraw": redraw}))
    model.users[0].cost, seen = 9, []
    for _ in range(3):
        model.step()
        seen.append(model.observer.users["cost"][0])
        assert model.users[0].cost == seen[-1]
    assert [cost for cost in seen if cost > 1] == kept


class Deaf(User):
    def settle(self, won, payment):
        pass


class Bookkeeper(User):
    def settle(self, won, payment):
        self.earnings += payment - self.cost if won else payment


class Wearing(User):
    def settle(self, won, payment):
        self.cost *= 1.1
        super().settle(won, payment)


@pytest.mark.parametrize("user_class", [User, Deaf, Bookkeeper, Wearing])
def test_earnings_agree_with_the_log(user_class):
    mix = [{"kind": "ring", "share": 0.5}, {"kind": "truthful", "share": 0.5}]
    model = build_model(scenario(strategies=mix), user_class=user_class)
    model.run_model()
    assert model.observer.users["transfer"].any()
    assert [user.earnings for user in model.users] == pytest.approx(
        model.observer.totals()["earned"]
    )


@pytest.mark.parametrize(
    ("hook", "strategy", "label"),
    [
        ("bid", "truthful", "Mine"),
        ("report", "truthful", "Mine"),
        ("bid", "markup", "Mine (markup)"),
        ("step", "truthful", "truthful"),
    ],
)
def test_a_class_that_overrides_bidding_is_logged_by_its_name(hook, strategy, label):
    mine = type("Mine", (User,), {hook: lambda self: getattr(User, hook)(self)})
    results = run_with(mine, strategies=[strategy])
    assert set(results.users.strategy) == set(results.totals.strategy) == {label}


def test_a_lie_in_a_market_that_began_honest_is_labelled_and_compared():
    model = build_model(ten_people(market="cumulative", rounds=2))
    model.step()
    model.users[3].bid = lambda: 50
    model.step()
    assert model.observer.users["strategy"][:2].tolist() == ["custom", "truthful"]
    assert (model.played.winners.tolist(), model.honest.played.winners.tolist()) == ([4], [3])
    assert (
        model.honest.aggregator.released.sizes.sum() == 4 == model.aggregator.released.sizes.sum()
    )


def test_an_experimenter_steps_and_has_a_double_in_the_honest_run():
    class Thrifty(Experimenter):
        def step(self):
            beliefs = self.knowledge.beliefs.model_copy(update={"budget": 3.0 * self.model.round})
            self.knowledge = replace(self.knowledge, beliefs=beliefs)

    given = ten_people(agents={"experimenter": Thrifty}, strategies=["markup"], rounds=2)
    rounds = ms.run(given).rounds
    assert (rounds.value.tolist(), rounds.truthful_value.tolist()) == ([1, 2], [2, 3])
    assert rounds.benchmark_value.tolist() == [2, 3]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(AGENTS)
    (file := tmp_path / "s.toml").write_text("""
        rounds = 2
        mechanisms = ["knapsack"]
        population = { users = 12, features = 3, groups = 2 }
        experimenter.budget = 6
        recovery.method = "none"
        audit.users = "all"
        agents.experimenter = "mine.py:Choosy"
        sweep."agents.user" = ["mine.py:Dear", "mine.py:Proud"]
    """)
    return file


def test_classes_from_a_file_are_swept_stored_replayed_and_fingerprinted(file, tmp_path):
    results = ms.run(file, out := tmp_path / "out")
    users = results.users.query("round == 1").set_index(["agents.user", "user"])
    assert users.cost["mine.py:Dear"].tolist() == (2 * users.cost["mine.py:Proud"]).tolist()
    assert not results.users.query("user == 0").won.any()
    fault = replay_violation(ms.load(out), "p1-m0-r0", 2)
    assert fault.size == pytest.approx(results.rounds.max_regret.iloc[-1])
    (tmp_path / "mine.py").write_text(AGENTS.replace("*= 2", "*= 3"))
    with pytest.raises(ms.InputError, match="the user class"):
        ms.run(file, out)


def test_an_edited_constructor_of_a_notebook_class_is_noticed(tmp_path):
    def study(source):
        exec(source, notebook := {"__name__": "__main__"})
        return scenario(agents={"user": notebook["Dear"]})

    assert_same(ms.run(study(AGENTS), tmp_path), ms.run(study(AGENTS), tmp_path))
    with pytest.raises(ms.InputError, match="the user class"):
        ms.run(study(AGENTS.replace("*= 2", "*= 3")), tmp_path)


def test_classes_travel_to_workers(file):
    assert_same(ms.run(file, jobs=2), ms.run(file))


def test_chosen_attributes_are_logged(tmp_path):
    class Moody(User):
        wins, mood = 0, None

        def settle(self, won, payment):
            super().settle(won, payment)
            self.wins += won
            self.mood = "=glad" if self.wins > 1 else None

    log = {"attributes": ["wins", "mood", "earnings"]}
    given = ten_people(agents={"user": Moody}, log=log, rounds=2, strategies=["markup"])
    users = ms.run(given, tmp_path).users.query("user in (0, 9)")
    assert users.wins.tolist() == [1, 0, 2, 0]
    assert users.mood.fillna("").tolist() == ["", "", "=glad", ""]
    assert users.earnings.tolist() == pytest.approx([0.3, 0, 0.6, 0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"log": {"attributes": ["earning"]}}, "has no 'earning'. Did you mean 'earnings'"),
        ({"log": {"attributes": ["cost"]}}, "already a column"),
        ({"agents": {"user": Experimenter}}, "agents.user: give a subclass of .*User"),
        ({"agents": {"user": "Proud"}}, "file.py:Class"),
        ({"agents": {"users": User}}, "Did you mean 'user'"),
    ],
)
def test_bad_settings_for_agents(changes, message):
    with pytest.raises(ms.InputError, match=message):
        ms.run(ten_people(**changes))


def reporting(**false):
    return lambda self: replace(User.report(self), **false)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "hook", "behaviour", "message"),
    [
        (User, "step", lambda self: 1 / 0, "raised ZeroDivisionError"),
        (User, "step", lambda self: setattr(self, "cost", np.nan), "has a cost of nan"),
        (User, "step", lambda self: setattr(self, "cost", "2"), "has a cost of '2'"),
        (User, "step", lambda self: setattr(self, "note", [1]), r"holds \[1\] in 'note'"),
        (User, "bid", lambda self: None, "returned nonsense: bid is nan"),
        (User, "bid", lambda self: -1, "returned nonsense: bid is -1"),
        (User, "bid", lambda self: [1, 2], "returned nonsense: bid must be one number"),
        (User, "report", lambda self: 2.0, "must return a Report"),
        (User, "report", reporting(features=[1, 2]), "2 features; give 1"),
        (User, "report", reporting(answer=np.inf), "answer is inf"),
        (User, "settle", lambda self, won, payment: self.nothing, "raised AttributeError"),
        (Experimenter, "value", lambda self: 3, "raised TypeError"),
        (Experimenter, "buy", lambda self, *_: None, "returned nonsense"),
        (Experimenter, "step", lambda self: setattr(self, "mechanism", 1), "must be a Mechanism"),
    ],
)
def test_nonsense_fails_the_run_and_names_the_class_and_round(base, hook, behaviour, message):
    def in_round_two(self, *arguments):
        return (behaviour if self.model.round == 2 else getattr(base, hook))(self, *arguments)

    role, odd = base.__name__.lower(), type("Odd", (base,), {hook: in_round_two, "note": 0})
    given = ten_people(agents={role: odd}, rounds=2, log={"attributes": ["note"] * (base is User)})
    with pytest.raises(PluginError, match=f"round 2: the {role} class 'Odd' .*{message}"):
        ms.run(given)


def test_the_network_example_copies_markups_and_loses_users():
    results = ms.run("network", overrides={"replicates": 1, "audit.users": 0})
    users = results.users.query("mechanism == 'knapsack'")
    assert (users.bid / users.cost).to_numpy() == pytest.approx(users.markup.to_numpy())
    by_round = users.groupby("round").markup
    assert by_round.nunique()[30] < 20 < by_round.nunique()[1] == 60
    last = users.groupby("user").last()
    assert set(last.query("round < 30").losses) == {8}
    assert users.losses.max() == 8
