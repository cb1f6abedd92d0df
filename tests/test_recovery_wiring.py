"""What the command and a market know of their batches reaches the model."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import scenario

from market_sim import AggregateRegressor
from market_sim.study import build_model


def knowledge_after_a_round(**changes):
    people = {"users": 300, "features": 3, "nonzeros": 2, "groups": 25}
    given = {"experimenter": {"budget": 200}, "audit": {"users": 0}} | changes
    model = build_model(scenario(**given | {"population": people | changes.get("population", {})}))
    model.step()
    return model.experimenter.knowledge


def test_a_histogram_s_bin_width_widens_the_intervals(cli):
    bins = pd.DataFrame({"group": [*"ab"], "count": 3, "x": [0.0, 1], "bin_low": [0.5, 6.5]})
    bins.assign(bin_high=bins.bin_low + 6).to_csv("bins.csv", index=False)
    out = cli("recover", "bins.csv", "--method", "wls", "--noise-sd", 1).out
    slope = pd.read_csv(io.StringIO(out)).iloc[0]
    variance = (1 + 6**2 / 12) * 2 / 3
    assert slope.high - slope.coefficient == pytest.approx(1.959964 * np.sqrt(variance))


def test_blend_weighs_batches_by_their_privacy_noise():
    private = {"epsilon": 1.0, "clip": [-8, 8]}
    known = knowledge_after_a_round(
        mechanisms=["uniform-price"], aggregation=private, recovery={"method": "blend"}
    )
    batches = known.released
    added = 2 * (16 / batches.sizes) ** 2
    residuals = sm.WLS(batches.answers, batches.features, batches.sizes).fit().scale
    blur = (batches.sizes * added).mean()
    sizes = 1 / (1 / batches.sizes + added / max(residuals - blur, blur / 10))
    model = AggregateRegressor(fit_intercept=False).fit(batches.features, batches.answers, sizes)
    assert known.estimate.coef == pytest.approx(model.coef_)


def test_blend_uses_the_sampling_weights():
    known = knowledge_after_a_round(
        mechanisms=["posted-price-random"],
        aggregation={"release": "individual"},
        recovery={"method": "blend"},
    )
    batches = known.released
    assert np.ptp(batches.weights) > 0
    model = AggregateRegressor(fit_intercept=False)
    weights = batches.weights[np.argsort(batches.batch_of)]
    model.fit(batches.features, batches.answers, sampling_weight=weights)
    assert known.estimate.coef == pytest.approx(model.coef_)


def test_blend_falls_back_on_the_buyer_s_noise_where_recover_would_ask_for_it():
    known = knowledge_after_a_round(
        population={"features": 8, "groups": 4},
        mechanisms=["uniform-price"],
        recovery={"method": "blend"},
    )
    batches = known.released
    model = AggregateRegressor(noise_sd=1, fit_intercept=False)
    model.fit(batches.features, batches.answers, batches.sizes)
    assert known.estimate.coef == pytest.approx(model.coef_)


def test_a_logistic_market_knows_how_much_each_member_counts():
    known = knowledge_after_a_round(
        population={"binary": True},
        mechanisms=["posted-price-random"],
        recovery={"method": "logistic"},
    )
    batches = known.released
    own = [batches.batch_of == batch for batch in range(len(batches.sizes))]
    model = AggregateRegressor(
        "ridge", family="binomial", prior_cov=known.prior_cov, fit_intercept=False
    )
    model.fit(
        batches.features,
        batches.answers,
        batches.plain_sizes(),
        sampling_weight=batches.sampling_weights(),
        members=[known.public.features[batches.members[rows]] for rows in own],
        member_weights=[batches.weights[rows] for rows in own],
    )
    assert known.estimate.coef == pytest.approx(model.coef_)


def test_a_family_s_interval_is_centred_on_the_weighted_fit(rng):
    x, weights = rng.standard_normal(200), rng.uniform(1, 9, 200)
    y = rng.poisson(np.exp(0.1 * weights * x))
    model = AggregateRegressor("wls", family="poisson").fit(x[:, None], y, sampling_weight=weights)
    glm = sm.GLM(y, np.c_[x, np.ones(200)], sm.families.Poisson(), var_weights=weights).fit()
    slope = model.intervals().iloc[0]
    assert (slope.low + slope.high) / 2 == pytest.approx(glm.params[0], abs=1e-5)
