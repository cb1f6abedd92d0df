"""The real study that carries out a plan: its settings, and the commands that run it."""

from pathlib import Path
from typing import Any

import numpy as np

from market_sim.core import recommended
from market_sim.core.errors import InputError
from market_sim.core.wording import command, quoted
from market_sim.field.folder import Folder
from market_sim.field.settings import StudySettings
from market_sim.planning.setting import Setting, has_yes_no_answers
from market_sim.population import RealTable
from market_sim.population.loaded import LoadedTable
from market_sim.tables import TableFormat

_SMALL_AMOUNTS = "a study pays whole cents, so give it these small amounts in a smaller unit"


def study_settings(setting: Setting, mechanism: dict[str, Any], size: int) -> dict[str, Any]:
    """The keywords of `FieldStudy.create`, without those that are left at their defaults."""
    rules = setting.point.scenario
    settings = {"mechanism": mechanism, "value": rules.value.kind, "batch_size": size}
    settings |= rules.terms.model_dump(exclude_defaults=True)
    settings |= _release(setting, size) | _beliefs(setting) | _columns(setting)
    return {key: value for key, value in settings.items() if value not in (None, [])}


def check_can_start(setting: Setting, folder: Path, is_in_cents: bool) -> None:
    """Before the search, so that nobody waits for a plan only to be refused."""
    rules = setting.point.scenario
    Folder(folder).check_unused()
    if not setting.has_costs:
        raise InputError("a real study needs real costs; give --costs, --cost or --cost-law")
    if not is_in_cents:
        raise InputError(_SMALL_AMOUNTS)
    if rules.aggregation.release != "means" or rules.aggregation.batches != "designed":
        raise InputError("a real study releases the means of designed batches; plan for those")
    if risk := setting.risk_of_refusal():
        raise InputError(risk)
    size = rules.aggregation.min_group_size
    StudySettings.given(study_settings(setting, recommended.MECHANISM, size))


def next_steps(
    setting: Setting,
    settings: dict[str, Any],
    budget: float,
    folder: Path | None,
    is_in_cents: bool,
) -> str:
    """`folder` holds a study that already has these settings, if one was started."""
    people, study = setting.point.scenario.population, quoted(folder or "study")
    options = {"budget": f"{budget:.10g}"} | ({} if folder else _as_flags(settings))
    if isinstance(people, RealTable):  # the bids are taken to be saved as the pilot is
        options |= people.model_dump(include=set(TableFormat.model_fields), exclude_defaults=True)
    lines = [f"The study {study} is started with these settings."] if folder else []
    lines += ["Once you have bids, run:", f"  {command(f'clear BIDS --study {study}', options)}"]
    if getattr(people, "where", None):
        lines.append("Put in BIDS only the people who meet population.where.")
    if not is_in_cents:
        lines.append(f"{_SMALL_AMOUNTS.capitalize()}.")
    answer = {"answer": getattr(people, "target", None) or "COLUMN"}
    lines += ["As answers arrive, run:", f"  {command(f'collect {study} ANSWERS', answer)}"]
    lines += ["Fit the model with:", f"  {command(f'recover {study}', _fit(setting))}"]
    lines.append(f"For the mean answer or the share of yes: market-sim recover {study} --mean")
    return "\n".join(lines)


def _as_flags(settings: dict[str, Any]) -> dict[str, Any]:
    others = dict(settings)
    mechanism, value = others.pop("mechanism"), others.pop("value")
    is_recommended = mechanism == recommended.MECHANISM
    usual_value = recommended.VALUE if is_recommended else "information"
    parameters = (f"{key}={mechanism[key]:.10g}" for key in mechanism.keys() - {"kind"})  # 0 or 1
    flags = {
        "mechanism": None if is_recommended else mechanism["kind"],
        "set": None if is_recommended else next(parameters, None),
        "value": None if value == usual_value else value,
    }
    if clip := others.get("clip"):
        others["clip"] = f"{clip[0]:.10g},{clip[1]:.10g}"
    for key, given in others.items():
        flags[key] = f"{given:.10g}" if isinstance(given, float) else given
    return flags


def _release(setting: Setting, size: int) -> dict[str, Any]:
    """Where the plan has no noise and a study would add some or refuse, that is said outright."""
    rules, is_yes_no = setting.point.scenario, has_yes_no_answers(setting.point)
    clip, family = rules.aggregation.clip, rules.recovery.part.family
    is_exposed = clip or is_yes_no or size == 1 or setting.is_exact
    return {
        "family": family if is_yes_no or family != "gaussian" else None,
        "epsilon": rules.aggregation.epsilon or (np.inf if is_exposed else None),
        "clip": None if family == "binomial" else clip,
    }


def _beliefs(setting: Setting) -> dict[str, Any]:
    """A study takes the variance that all the features explain, and a plan that of each one."""
    public = setting.point.source.draw(np.random.default_rng(0)).public
    beliefs = setting.point.scenario.experimenter
    prior = np.asarray(public.prior_variance if beliefs.prior_cov is None else beliefs.prior_cov)
    explained = public.features.var(axis=0) * (np.diag(prior) if prior.ndim == 2 else prior)
    noise_sd = beliefs.noise_sd or public.noise_sd or 1.0
    return {"noise_sd": float(f"{noise_sd:.3g}"), "prior_var": float(f"{explained.sum():.3g}")}


def _columns(setting: Setting) -> dict[str, Any]:
    """The bids are taken to be named as the pilot is."""
    people, table = setting.point.scenario.population, setting.point.source
    if not (isinstance(people, RealTable) and isinstance(table, LoadedTable)):
        return {}
    return {
        "features": table.columns,
        "categorical": people.categorical,
        "id": people.id,
        "cost": setting.point.scenario.costs.population_column,
    }


def _fit(setting: Setting) -> dict[str, Any]:
    """The options of `recover` that are not its defaults."""
    recovery, options = setting.point.scenario.recovery, dict[str, Any]()
    if recovery.part.family == "gaussian" and recovery.method != recommended.ESTIMATOR:
        options["method"] = recovery.method
    if recovery.intercept is False:
        options["no_intercept"] = True
    return options
