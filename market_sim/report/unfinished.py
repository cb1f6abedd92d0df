"""What a stopped or partly failed study lacks, by name."""

import pandas as pd

from market_sim.core.wording import assigned, listed
from market_sim.study import Results


def every_run(results: Results) -> pd.DataFrame:
    """Every run of the study, finished or not."""
    return pd.concat([results.runs, results.unfinished], ignore_index=True)


def absent(results: Results) -> str:
    """A line for a figure, about the mechanisms and swept points that it cannot show."""
    names = _rivals_without_runs(results)
    if points := len(_points_without_runs(results)):
        every_point = results.compared.count_markets(every_run(results))
        names.append(f"{points:,} of {every_point:,} swept points")
    return f"no finished run of {listed(names)}" if names else ""


def sentence(results: Results) -> str:
    if not results.missing:
        return ""
    total = results.missing + len(results.runs)
    lacking = results.compared.described(results.unfinished).groupby("rival", sort=False).size()
    of_each = listed([f"{count:,} of {rival}" for rival, count in lacking.items()])
    parts = [f"{results.missing:,} of {total:,} runs failed or are unfinished: {of_each}."]
    if rivals := _rivals_without_runs(results):
        parts.append(f"There is no finished run of {listed(rivals)}.")
    if points := _points_without_runs(results):
        parts.append(f"There is no finished run at {listed(points, 'or')}.")
    parts.append("Mechanisms are compared only on the runs that all of them have finished.")
    return " ".join(parts)


def _rivals_without_runs(results: Results) -> list[str]:
    finished = set(results.compared.described(results.runs)["rival"])
    rivals = results.compared.described(results.unfinished)["rival"].unique()
    return [rival for rival in rivals if rival not in finished]


def _points_without_runs(results: Results) -> list[str]:
    keys = results.compared.market_keys

    def named(runs: pd.DataFrame) -> list[str]:
        return [f"({assigned(point)})" for point in runs[keys].drop_duplicates().to_dict("records")]

    finished = set(named(results.runs))
    return [point for point in named(results.unfinished) if point not in finished]
