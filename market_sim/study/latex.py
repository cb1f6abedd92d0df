"""A summary as a table for a paper."""

import unicodedata

import pandas as pd

from market_sim.study.summary import overview, paired

_ESCAPES = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line's end, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψω"


def escaped(text: object) -> str:
    return "".join(map(_escape, " ".join(str(text).split()))).replace("--", "-{}-")


def _escape(character: str) -> str:
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name}$"
    return _ESCAPES.get(character, character)


def booktabs(summary: pd.DataFrame, keys: list[str], baseline: str | None) -> str:
    """Means with their intervals and, for a baseline, each followed by its paired difference."""
    metrics, table = summary["metric"].unique().tolist(), overview(summary, keys)
    columns = [*keys, *metrics]
    if baseline is not None:
        table = table.join(overview(paired(summary), keys)[metrics].add_suffix(f" − {baseline}"))
        columns = [*keys, *(name for m in metrics for name in (m, f"{m} − {baseline}"))]
    table = table[[*columns, *table.filter(["no_coefficient"])]].fillna("–")
    cells = table.map(escaped)
    numbers = cells.iloc[:, len(keys) :].replace("^-", "$-$", regex=True)
    rows = cells[keys].join(numbers).to_numpy().tolist()
    names = [escaped(name if name in keys else _spaced(name)) for name in table]
    header, *body = (" & ".join(row) + r" \\" for row in [names, *rows])
    shape = "l" * len(keys) + "r" * (table.shape[1] - len(keys))
    lines = [rf"\begin{{tabular}}{{{shape}}}", r"\toprule", header, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _spaced(heading: str) -> str:
    """The metric in words. A baseline's label after it stays as it was typed."""
    metric, *rest = heading.partition(" − ")
    return "".join([metric.replace("_", " "), *rest])
