"""`market-sim recover` with no flag gives the right answer, or refuses and says why."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm


def printed(result):
    assert result.code == 0, result.err
    return pd.read_csv(io.StringIO(result.out), index_col=0)


def ends(result):
    return printed(result)[["low", "high"]].to_numpy()


def clinics(rng, groups=60):
    """Mean blood pressure, which is noisier among the old."""
    age, count = rng.uniform(25, 75, groups), rng.integers(8, 14, groups)
    y = 100 + 0.5 * age + rng.normal(0, age / 8) / np.sqrt(count)
    return pd.DataFrame({"count": count, "age": age, "y": y})


def reference(means, features=("age",), cov_type="HC3", weights=None):
    design = means[list(features)].assign(constant=1)
    weights = means["count"] if weights is None else weights
    return sm.WLS(means.y, design, weights).fit(cov_type=cov_type, use_t=True)


def test_an_intercept_and_robust_intervals_need_no_flag(cli, rng):
    (means := clinics(rng)).to_csv("g.csv", index=False)
    plain = cli("recover", "g.csv")
    assert printed(plain).coefficient.tolist() == pytest.approx([0.5, 100], rel=0.05)
    assert ends(plain) == pytest.approx(reference(means).conf_int().to_numpy())
    assert plain.out == cli("recover", "g.csv", "--intercept", "--robust").out
    ordinary = reference(means, cov_type="nonrobust").conf_int().to_numpy()
    assert ends(cli("recover", "g.csv", "--no-robust")) == pytest.approx(ordinary)
    through_zero = printed(cli("recover", "g.csv", "--no-intercept", "--method", "wls"))
    slope = sm.WLS(means.y, means.age, means["count"]).fit().params
    assert through_zero.coefficient.to_dict() == pytest.approx(slope.to_dict())


@pytest.mark.parametrize(("groups", "cov_type"), [(4, "nonrobust"), (5, "HC3")])
def test_robust_intervals_wait_for_three_spare_groups(groups, cov_type, cli, rng):
    (means := clinics(rng, groups)).to_csv("g.csv", index=False)
    expected = reference(means, cov_type=cov_type).conf_int().to_numpy()
    assert ends(cli("recover", "g.csv", "--method", "wls")) == pytest.approx(expected)


def test_two_groups_that_happen_to_agree_do_not_make_their_effect_look_certain(cli, rng):
    means = clinics(rng).assign(rural=0.0)
    means.loc[:1, ["rural", "age", "y"]] = 1.0, 50, 130
    means.to_csv("g.csv", index=False)
    robust, ordinary = (
        reference(means, ["age", "rural"], kind).conf_int() for kind in ("HC3", "nonrobust")
    )
    found = ends(cli("recover", "g.csv", "--method", "wls"))
    assert np.ptp(robust.loc["rural"]) < np.ptp(ordinary.loc["rural"]) / 2
    assert found[:2] == pytest.approx(np.array([robust.loc["age"], ordinary.loc["rural"]]))
