"""The one-file HTML report of a real study. It names nobody."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError
from market_sim.field.history import History
from market_sim.field.study import FieldStudy
from market_sim.report import methods
from market_sim.report.html import filled

_MOST_BATCHES, _MOST_LABELS, _MOST_NUMBERS = 500, 25, 6
_SCALES = {
    "gaussian": "the mean answer",
    "binomial": "the log odds of yes",
    "poisson": "the log of the mean count",
}
Found = TypeVar("Found")


def render(study: FieldStudy) -> str:
    history = study.history()
    if not history.waves:
        raise InputError(f"{study.folder}: there is nothing to report yet; clear a wave first")
    caveats: list[str] = []
    mean, coefficients = _tried(study.mean, caveats), _tried(study.recover, caveats)
    family, batches = history.settings.family or "gaussian", history.batches()
    batches.insert(2, "mean answer", batches.pop("y"), allow_duplicates=True)
    average = "share of yes" if family == "binomial" else "average answer"
    if clip := history.settings.clip:
        average += f", once answers are clipped to the range {clip[0]:g} to {clip[1]:g},"
    return filled(
        "field.html",
        name=study.folder.resolve().name,
        standing=methods.standing(history),
        mean=mean
        and f"Among all who bid, the {average} is {_number(mean.estimate)}, with a 95% interval "
        f"from {_number(mean.low)} to {_number(mean.high)}.",
        scale=f"Each coefficient is the change in {_SCALES[family]} for one more unit of its "
        f"feature. {methods.bases(history)}",
        coefficients=None if coefficients is None else _coefficients(coefficients),
        caveats=list(dict.fromkeys(caveats)),
        people=_people(history),
        money=_money(history),
        spent=history.payments[["payment", "fee"]].to_numpy().sum(),
        waves=_waves(history),
        disclosed=methods.disclosed(history),
        batches=batches[:_MOST_BATCHES].map(_number),
        unlisted=max(0, len(batches) - _MOST_BATCHES),
        methods=methods.paragraph(history),
    )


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


def _coefficients(found: pd.DataFrame) -> pd.DataFrame:
    numbers = found[["coefficient", "low", "high"]].map(_number)
    numbers.columns = pd.Index(["coefficient", "95% interval from", "to"])
    return found[["feature"]].join(numbers)


def _people(history: History) -> pd.DataFrame:
    everyone = history.everyone
    stages = {"bid": everyone.ids, "bought": history.winners["id"]}
    stages |= {"answered": history.payments["id"], "in a batch": history.members["id"]}
    within = pd.DataFrame({stage: everyone.ids.isin(ids) for stage, ids in stages.items()})
    rows, totals = [["everyone", "", *map("{:,}".format, within.sum())]], within.sum().clip(lower=1)
    for name, cells in everyone.features.items():
        counts = within.groupby(_categories(cells, name in everyone.levels), observed=True).sum()
        for place, (label, row) in enumerate(counts.iterrows()):
            shares = [f"{n:,} ({share:.0%})" for n, share in zip(row, row / totals, strict=True)]
            rows.append(["" if place else name, label, *shares])
    return pd.DataFrame(rows, columns=["feature", "category", *stages])


def _categories(cells: pd.Series, is_labelled: bool) -> pd.Categorical:
    """The commonest labels, or a few numbers as they are, or else quarters of the bidders."""
    if is_labelled:
        common = cells.value_counts().index[:_MOST_LABELS]
        return pd.Categorical(cells.where(cells.isin(common), "(others)"))
    bins = cells if cells.nunique() <= _MOST_NUMBERS else _quarter(cells)
    ends = cells.groupby(bins).agg(["min", "max"])
    names = {
        key: f"{low:,.6g}" if low == high else f"{low:,.6g} to {high:,.6g}"
        for key, low, high in ends.itertuples()
    }
    return pd.Categorical(bins.map(names), list(dict.fromkeys(names.values())))


def _quarter(cells: pd.Series) -> pd.Series:
    return pd.Series(np.searchsorted(cells.quantile([0.25, 0.5, 0.75]), cells), cells.index)


def _money(history: History) -> pd.DataFrame:
    money = history.money().drop(columns=["bought", "answered"])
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
                "answered": f"{winners['id'].isin(history.payments['id']).sum():,}",
                "least payment": f"{paid.min():,.2f}",
                "median": f"{paid.median():,.2f}",
                "greatest": f"{paid.max():,.2f}",
            }
        )
    return pd.DataFrame(rows)
