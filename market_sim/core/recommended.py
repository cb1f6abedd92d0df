"""The pipeline that docs/choosing.md recommends, for `plan` and `clear`."""

from typing import Any

MECHANISM = {"kind": "sampled-prices", "clock_below": 50}
VALUE = "prediction"
ESTIMATOR = "blend"
BATCH_SIZE = 5


def resolved(mechanism: Any, parameters: dict[str, Any]) -> tuple[Any, dict[str, Any], str]:
    """A mechanism's kind and parameters, and its usual value, with "recommended" spelt out."""
    if mechanism != "recommended":
        return mechanism, parameters, "information"
    entry = MECHANISM | parameters
    return entry.pop("kind"), entry, VALUE
