"""A plan in one sentence, and the commands that carry it out with the same settings."""

from typing import Any

import numpy as np
import pandas as pd

from market_sim.core import recommended
from market_sim.core.wording import command, with_article
from market_sim.planning.setting import Setting, has_yes_no_answers
from market_sim.planning.targets import Target
from market_sim.population import RealTable
from market_sim.population.loaded import LoadedTable
from market_sim.tables import TableFormat

_NEARLY = 1.1
"""A simpler way to pay is advised if it needs at most this many times the budget."""
_WORDS = {
    "recommended": "the recommended auction",
    "uniform price": "a uniform price",
    "flat price": "a flat price",
}


def amount(number: float) -> str:
    """Three significant digits, with no exponent."""
    if np.isinf(number):
        return "no limit"
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else np.format_float_positional(rounded, trim="-")


def advised(table: pd.DataFrame) -> str:
    """The simplest way to pay that is nearly the cheapest. Some way must reach the target."""
    budgets = table.set_index("mechanism")["budget"].dropna()
    return str(budgets.index[budgets <= _NEARLY * budgets.min()][-1])


def advise(table: pd.DataFrame, target: Target, pool: int) -> str:
    goal, rows = with_article(f"{target.name} of {target.size:g}"), table.set_index("mechanism")
    budgets = rows["budget"].dropna()
    if budgets.empty:
        best = rows["error"].min()
        reach = f"gives {best:.3g}" if np.isfinite(best) else "gives no interval"
        batches = "allow smaller batches, " if rows["batch_size"].min() > 1 else ""
        return (
            f"A pool of {pool:,} cannot reach {goal} on average: buying everyone {reach}, so find "
            f"more people, {batches}use fewer features or ask for less."
        )
    row = rows.loc[pick := advised(table)]
    if not row.budget:
        return f"For {goal}, no budget is needed: about {row.winners:,.0f} people ask nothing."
    price = amount(row.payment) if pick == "flat price" else f"a typical {amount(row.payment)}"
    sentence = (
        f"For {goal}, budget about {amount(row.budget)} ({amount(row.low)} to {amount(row.high)}) "
        f"and use {_WORDS[pick]}, which buys about {row.winners:,.0f} people at {price} each"
    )
    other = "uniform price" if pick == "recommended" else "recommended"
    if other not in budgets:
        return f"{sentence}; {_WORDS[other]} did not reach it."
    if pick != "recommended" and budgets[other] < _NEARLY * row.budget:
        return (
            f"{sentence}; it is simpler than the recommended auction, and nearly or fully as cheap."
        )
    doubt = ", though the two intervals overlap" if rows["low"][other] <= row.high else ""
    return (
        f"{sentence}; {_WORDS[other]} needs {budgets[other] / row.budget:.1f} times as much{doubt}."
    )


def next_steps(
    setting: Setting, mechanism: dict[str, Any], budget: float, size: int, is_in_cents: bool
) -> str:
    rules = setting.point.scenario
    is_recommended = mechanism == recommended.MECHANISM
    usual_value = recommended.VALUE if is_recommended else "information"
    options = {
        "budget": f"{budget:.10g}",
        "mechanism": None if is_recommended else mechanism["kind"],
        "set": f"price={mechanism['price']:.10g}" if "price" in mechanism else None,
        "value": None if rules.value.kind == usual_value else rules.value.kind,
        "batch_size": size,
    }
    options |= _release(setting, size) | _beliefs(setting) | _columns(setting)
    lines = ["Once you have bids, run:", f"  {command('clear BIDS --study study', options)}"]
    if getattr(rules.population, "where", None):
        lines.append("Put in BIDS only the people who meet population.where.")
    if not is_in_cents:
        lines.append("A study pays whole cents, so give it these small amounts in a smaller unit.")
    answer = {"answer": getattr(rules.population, "target", None) or "COLUMN"}
    lines += ["As answers arrive, run:", f"  {command('collect study ANSWERS', answer)}"]
    lines += ["Fit the model with:", f"  {command('recover study', _fit(setting))}"]
    return "\n".join(lines)


def _release(setting: Setting, size: int) -> dict[str, Any]:
    """Where the plan has no noise and a study would add some or refuse, that is said outright."""
    rules, is_yes_no = setting.point.scenario, has_yes_no_answers(setting.point)
    clip, family = rules.aggregation.clip, rules.recovery.part.family
    is_exposed = clip or is_yes_no or size == 1
    epsilon = rules.aggregation.epsilon or (np.inf if is_exposed else None)
    return {
        "family": family if is_yes_no or family != "gaussian" else None,
        "epsilon": epsilon and f"{epsilon:.10g}",
        "clip": clip and f"{clip[0]:.10g},{clip[1]:.10g}",
    }


def _beliefs(setting: Setting) -> dict[str, Any]:
    """`clear` takes the variance that all the features explain, and a plan that of each one."""
    public = setting.point.source.draw(np.random.default_rng(0)).public
    beliefs = setting.point.scenario.experimenter
    prior = np.asarray(public.prior_variance if beliefs.prior_cov is None else beliefs.prior_cov)
    explained = public.features.var(axis=0) * (np.diag(prior) if prior.ndim == 2 else prior)
    noise_sd = beliefs.noise_sd or public.noise_sd or 1.0
    return {"noise_sd": f"{noise_sd:.3g}", "prior_var": f"{explained.sum():.3g}"}


def _columns(setting: Setting) -> dict[str, Any]:
    """The bids are taken to be named and saved as the pilot is."""
    people, table = setting.point.scenario.population, setting.point.source
    if not (isinstance(people, RealTable) and isinstance(table, LoadedTable)):
        return {}
    saved_as = people.model_dump(include=set(TableFormat.model_fields), exclude_defaults=True)
    return {
        "features": table.columns,
        "categorical": people.categorical,
        "id": people.id,
        "cost": setting.point.scenario.costs.population_column,
    } | saved_as


def _fit(setting: Setting) -> dict[str, Any]:
    """The options of `recover` that are not its defaults."""
    recovery, options = setting.point.scenario.recovery, dict[str, Any]()
    if recovery.part.family == "gaussian" and recovery.method != recommended.ESTIMATOR:
        options["method"] = recovery.method
    if recovery.intercept is False:
        options["no_intercept"] = True
    return options
