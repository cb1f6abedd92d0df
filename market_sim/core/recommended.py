"""The pipeline that docs/choosing.md recommends, for `plan` and `clear`."""

MECHANISM = {"kind": "deferred-acceptance", "power": 0.3}
VALUE = "prediction"
ESTIMATOR = "blend"
BATCH_SIZE = 5
