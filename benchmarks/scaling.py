"""How time and memory grow. Usage: python benchmarks/scaling.py [curves] [sizes] [jobs]"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from matplotlib.figure import Figure
from measure import market, measure
from threadpoolctl import threadpool_limits

import market_sim as ms
from market_sim.report import style

KINDS = ["proportional-share", "deferred-acceptance", "knapsack"]


def _clear(kind, users=20_000, features=20, budget=100):
    X, bids = market(users, features)
    return measure(lambda: ms.clear(kind, ms.InformationGain(X), bids, budget), 2)


def curves():
    figure = Figure((11, 3.6), layout="constrained")
    axes = [style.new_axes(ax) for ax in figure.subplots(1, 3, sharey=True)]
    steps = {
        "users": [1_000, 3_000, 10_000, 30_000, 100_000, 300_000],
        "features": [5, 10, 20, 40, 80],
        "budget": [30, 100, 300, 1_000],
    }
    with threadpool_limits(1):
        for kind in KINDS:
            _clear(kind)  # compiles
            for ax, (key, sizes) in zip(axes, steps.items(), strict=True):
                runs = [_clear(kind, **{key: size}) for size in sizes]
                x = [len(run.result.winners) for run in runs] if key == "budget" else sizes
                ax.loglog(
                    x, [run.seconds for run in runs], "o-", color=style.hue_of(kind), gid=kind
                )
    for ax, name in zip(axes, ["users", "features", "winners"], strict=True):
        ax.xaxis.set_major_formatter("{x:,.10g}")
        ax.xaxis.set_minor_formatter("")
        style.finish(
            ax, name, "seconds to clear and pay" * (name == "users"), legend=name == "users"
        )
    figure.savefig(Path(__file__).parents[1] / "docs" / "figures" / "scaling.png", dpi=110)


def _command(*arguments):
    """Wall time and the largest process's peak memory, start-up included."""
    wrapper = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "market_sim", "run", *arguments, "--out", folder]
        start = time.perf_counter()
        output = subprocess.run(
            [sys.executable, "-c", wrapper, *command], capture_output=True, check=True
        )
        return time.perf_counter() - start, int(output.stdout.split()[-1]) / 1000


def sizes():
    repeated = "market=repeated"
    for changes in (
        [],
        ["population.users=8000"],
        ["population.features=300"],
        [repeated, "rounds=100"],
        ["replicates=10"],
    ):
        options = [word for change in ["replicates=1", *changes] for word in ("--set", change)]
        seconds, megabytes = _command("quickstart", *options)
        print(f"| {' '.join(changes)} | {seconds:.0f} | {megabytes:.0f} |", flush=True)


def jobs():
    study = ["quickstart", "--set", "replicates=60"]
    one, two = (_command(*study, "--jobs", count)[0] for count in "12")
    print(f"one job {one:.0f} s, two jobs {two:.0f} s, ratio {one / two:.2f}")


if __name__ == "__main__":
    for part in (curves, sizes, jobs):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
