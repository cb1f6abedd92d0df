"""What a stopped or partly failed study lacks, by name."""

import pandas as pd

from market_sim.report.wording import listed
from market_sim.study import Results
from market_sim.study.comparison import Comparison


def planned(results: Results) -> pd.DataFrame:
    """Every run of the study, finished or not."""
    return pd.concat([results.runs, results.unfinished], ignore_index=True)


def absent(results: Results) -> str:
    """A line for a figure, about the mechanisms and swept points that it cannot show."""
    names = _rivals_without_runs(results)
    if points := len(_points_without_runs(results)):
        names.append(
            f"{points:,} of {Comparison(results).count_markets(planned(results)):,} swept points"
        )
    return f"no finished run of {listed(names)}" if names else ""


def sentence(results: Results) -> str:
    if not results.missing:
        return ""
    compared, total = Comparison(results), results.missing + len(results.runs)
    lacking = compared.described(results.unfinished).groupby("rival", sort=False).size()
    of_each = listed([f"{count:,} of {rival}" for rival, count in lacking.items()])
    parts = [f"{results.missing:,} of {total:,} runs failed or are unfinished: {of_each}."]
    if rivals := _rivals_without_runs(results):
        parts.append(f"There is no finished run of {listed(rivals)}.")
    if points := _points_without_runs(results):
        parts.append(f"There is no finished run at {listed(points, 'or')}.")
    parts.append("Mechanisms are compared only on the runs that all of them have finished.")
    return " ".join(parts)


def _rivals_without_runs(results: Results) -> list[str]:
    compared = Comparison(results)
    finished = set(compared.described(results.runs)["rival"])
    rivals = compared.described(results.unfinished)["rival"].unique()
    return [rival for rival in rivals if rival not in finished]


def _points_without_runs(results: Results) -> list[str]:
    keys = Comparison(results).market_keys

    def named(runs: pd.DataFrame) -> list[str]:
        points = runs[keys].drop_duplicates().to_dict("records")
        return [f"({', '.join(f'{key} = {x}' for key, x in point.items())})" for point in points]

    finished = set(named(results.runs))
    return [point for point in named(results.unfinished) if point not in finished]
