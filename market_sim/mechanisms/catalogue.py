"""The registered mechanisms and what each promises."""

from market_sim.mechanisms.base import MECHANISMS

COLUMNS = ("mechanism", "truthful", "individually rational", "within budget", "worst-case ratio")


def promise_rows() -> list[list[str]]:
    """A row of `COLUMNS` for each variant of each mechanism."""
    rows = []
    for kind in MECHANISMS:
        variants = kind.examples(1.0)
        for parameters in variants:
            # Our own examples need no checking, which for a cost law would load much of SciPy.
            build = kind.model_construct if kind.is_built_in() else kind
            promises = build(**parameters).promises()
            own = [
                str(x) for key, x in parameters.items() if any(v.get(key) != x for v in variants)
            ]
            variant = f" ({', '.join(own)})" if own else ""
            kept = promises.truthful, promises.individually_rational, promises.within_budget
            answers = ["yes" if promise else "no" for promise in kept]
            rows.append([kind.kind + variant, *answers, promises.describe_ratio()])
    return rows
