"""The one-file HTML report of a real study. It names nobody."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError
from market_sim.core.wording import listed
from market_sim.field.estimates import DROPOUTS, highest_price_reached
from market_sim.field.history import History
from market_sim.field.populations import PRICE
from market_sim.field.study import FieldStudy
from market_sim.field.subgroups import categories
from market_sim.report import methods
from market_sim.report.html import filled

_MOST_BATCHES = 500
_SCALES = {
    "gaussian": "the mean answer",
    "binomial": "the log odds",
    "poisson": "the log of the mean count",
}
Found = TypeVar("Found")


def render(study: FieldStudy) -> str:
    history = study.history()
    if not history.waves:
        raise InputError(f"{study.folder}: there is nothing to report yet; clear a wave first")
    caveats: list[str] = []
    means = _tried(study.means, caveats)
    coefficients = _tried(study.recover, caveats)
    released = history.members["question"].unique()
    reached = min((highest_price_reached(history, name) for name in released), default=None)
    of_cheaper = by_price = None
    if reached is not None and (means is None or means["question"].nunique() < len(released)):
        of_cheaper = _tried(lambda: study.means(max_price=reached), caveats)
    if reached is not None:
        by_price = _by_price(study, history.bids[history.bids <= reached])
    batches = history.batches().rename(columns={"y": "mean answer"})
    batches.insert(batches.columns.get_loc("count") + 1, "mean answer", batches.pop("mean answer"))
    return filled(
        "field.html",
        name=study.folder.resolve().name,
        standing=methods.standing(history),
        questions=methods.questions(history),
        means=None if means is None else _estimates(means, "estimate"),
        reached=reached,
        cheaper=reached and f"{(history.bids <= reached).mean():.0%}",
        of_cheaper=None if of_cheaper is None else _estimates(of_cheaper, "estimate"),
        by_price=by_price,
        dropouts=DROPOUTS,
        scale=f"{_scales(history)} {methods.bases(history)}",
        coefficients=None if coefficients is None else _estimates(coefficients, "coefficient"),
        caveats=list(dict.fromkeys(caveats)),
        people=_people(history),
        money=_money(history),
        spent=history.payments[["payment", "fee"]].to_numpy().sum(),
        waves=_waves(history),
        disclosed=methods.disclosed(history),
        batches=_spelt(batches[:_MOST_BATCHES]),
        unlisted=max(0, len(batches) - _MOST_BATCHES),
        methods=methods.paragraph(history),
    )


def _by_price(study: FieldStudy, bids: pd.Series) -> pd.DataFrame | None:
    """The means of the cheaper and the dearer half of these bidders, if the batches give them."""
    above_the_least = bids[bids > bids.min()]
    if above_the_least.empty:
        return None
    cut = max(bids.median(), above_the_least.min())
    found = _tried(lambda: study.means(f"{PRICE}:{cut}", max_price=bids.max()), [])
    if found is None or found["estimate"].isna().all():
        return None
    return _estimates(found.rename(columns={"group": "price asked"}), "estimate")


def _tried(estimate: Callable[[], Found], caveats: list[str]) -> Found | None:
    """Its warnings, or its refusal, go on the page."""
    found, refusal = None, []
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned:
        try:
            found = estimate()
        except InputError as error:
            refusal = [str(error)]
    said = [str(w.message) for w in warned or () if w.category is UserWarning] + refusal
    caveats += [f"{text[:1].upper()}{text[1:]}." for text in said]
    return found


def _number(number: float) -> str:
    if np.isnan(number):
        return "–"
    return f"{number:,.0f}" if 1_000 <= abs(number) < 1e12 else f"{number:.4g}"


def _spelt(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.map(lambda cell: cell if isinstance(cell, str) else _number(cell))


def _estimates(found: pd.DataFrame, estimate: str) -> pd.DataFrame:
    names = [name for name in found.select_dtypes(exclude="number") if found[name].any()]
    ends = {"low": "95% interval from", "high": "to"}
    return _spelt(found[[*names, estimate, *ends]]).rename(columns=ends)


def _scales(history: History) -> str:
    """What the coefficients of each question measure."""
    asked: dict[str, list[str]] = {}
    for name, question in history.settings.questions.items():
        asked.setdefault(_SCALES[question.family], []).append(name)
    scales = [f"{scale} for {listed(names)}" for scale, names in asked.items()]
    changed = ", and in ".join(scales)
    return f"For one more unit of a feature, its coefficient is the change in {changed}."


def _people(history: History) -> pd.DataFrame:
    everyone = history.everyone
    stages = {"bid": everyone.ids, "bought": history.winners["id"]}
    stages |= {"took part": history.payments["id"], "in a batch": history.members["id"]}
    within = pd.DataFrame({stage: everyone.ids.isin(ids) for stage, ids in stages.items()})
    rows, totals = [["everyone", "", *map("{:,}".format, within.sum())]], within.sum().clip(lower=1)
    for name, cells in everyone.features.items():
        counts = within.groupby(
            categories(cells, cells, everyone.levels.get(name)), observed=True
        ).sum()
        for place, (label, row) in enumerate(counts.iterrows()):
            shares = [f"{n:,} ({share:.0%})" for n, share in zip(row, row / totals, strict=True)]
            rows.append(["" if place else name, label, *shares])
    return pd.DataFrame(rows, columns=["feature", "category", *stages])


def _money(history: History) -> pd.DataFrame:
    money = history.ledger.by_wave().drop(columns=["bought", "answered"])
    return money.map("{:,.2f}".format).reset_index()


def _waves(history: History) -> pd.DataFrame:
    rows = []
    for number, step in enumerate(history.waves, 1):
        winners, record = step.table("winners"), step.record
        paid = winners["payment"]
        rows.append(
            {
                "wave": number,
                "quotas": ", ".join(record.quotas) or "none",
                "bought": f"{len(winners):,}",
                "took part": f"{winners['id'].isin(history.payments['id']).sum():,}",
                "least payment": f"{paid.min():,.2f}",
                "median": f"{paid.median():,.2f}",
                "greatest": f"{paid.max():,.2f}",
            }
        )
    return pd.DataFrame(rows)
