"""PPO for all ten sellers under pay-as-bid, beside our solver. Usage: python benchmarks/ppo.py

It needs `pip install stable-baselines3`, and runs the lines that docs/environments.md shows.
"""

import re
import time
from pathlib import Path

import torch

import market_sim as ms

MANUAL = Path(__file__).parents[1] / "docs" / "environments.md"


def report(name, seconds, strategy):
    found = ms.exploitability("ten-sellers", "knapsack", strategy, samples=100_000)
    changes = {"mechanisms": ["knapsack"], "strategies": [strategy], "replicates": 25}
    value = ms.run("ten-sellers", overrides=changes).rounds.value
    print(
        f"{name}: {seconds:.1f} s, {found}; value {value.mean():.3f} ± {2 * value.sem():.3f}",
        flush=True,
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    lines = re.search(r"```py\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    ms.equilibrium("ten-sellers", "knapsack", samples=1_000)
    start = time.perf_counter()
    solved = ms.equilibrium("ten-sellers", "knapsack")
    report("our solver", time.perf_counter() - start, solved.strategy)
    for seed in range(3):
        start, names = time.perf_counter(), {"ms": ms}
        exec(lines.replace("seed=0", f"seed={seed}"), names)
        report(f"PPO, seed {seed}", time.perf_counter() - start, names["learned"])
