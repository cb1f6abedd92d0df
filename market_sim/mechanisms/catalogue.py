"""The registered mechanisms and what each promises."""

import pandas as pd

from market_sim.mechanisms.base import MECHANISMS


def promise_table() -> pd.DataFrame:
    rows = []
    for kind in MECHANISMS:
        variants = kind.examples(1.0)
        for parameters in variants:
            promises = kind.parse(parameters).promises()
            variant = f" ({', '.join(map(str, parameters.values()))})" if len(variants) > 1 else ""
            kept = promises.truthful, promises.individually_rational, promises.within_budget
            answers = ["yes" if promise else "no" for promise in kept]
            rows.append([kind.kind + variant, *answers, promises.describe_ratio()])
    columns = [
        "mechanism",
        "truthful",
        "individually rational",
        "within budget",
        "worst-case ratio",
    ]
    return pd.DataFrame(rows, columns=columns)
