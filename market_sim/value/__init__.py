"""What a set of users' answers is worth."""

from market_sim.value.base import ValueFunction
from market_sim.value.basket import Basket
from market_sim.value.classification import ClassifierInformation, LogisticInformation
from market_sim.value.gaussian import InformationGain
from market_sim.value.groups import BatchInformation, GroupInformation
from market_sim.value.hypotheses import HypothesesRuledOut, HypothesisInformation
from market_sim.value.prediction import PredictionGain
from market_sim.value.simple import Additive, Concave, SetFunction, Symmetric

__all__ = [
    "Additive",
    "Basket",
    "BatchInformation",
    "ClassifierInformation",
    "Concave",
    "GroupInformation",
    "HypothesesRuledOut",
    "HypothesisInformation",
    "InformationGain",
    "LogisticInformation",
    "PredictionGain",
    "SetFunction",
    "Symmetric",
    "ValueFunction",
]
