"""A value as plain numbers, so that a counterexample can be shrunk and saved."""

from typing import NamedTuple

from market_sim.core.numeric import Floats
from market_sim.value import InformationGain, PredictionGain, ValueFunction
from market_sim.value.gaussian import is_gaussian


class WrittenValue(NamedTuple):
    features: Floats
    """With the prior and the noise folded in."""
    targets: Floats | None = None
    """For the prediction value: a matrix T, with TᵀT the second moments of the rows to predict."""
    has_intercept: bool = False

    def build(self) -> ValueFunction:
        if self.targets is None:
            return InformationGain(self.features)
        return PredictionGain.of_rows(self.features, self.targets.T, self.has_intercept)


def written(value: ValueFunction) -> WrittenValue | None:
    """None unless it is the information or the prediction value."""
    if type(value) is PredictionGain:
        return WrittenValue(value.z, value.root.T, value.has_intercept)
    return WrittenValue(value.z) if is_gaussian(value) else None
