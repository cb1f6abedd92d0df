from .agents.experimenter import Experimenter as Experimenter
from .agents.model import MarketModel as MarketModel
from .agents.user import Report as Report, User as User
from .buyer.estimators import ESTIMATORS as ESTIMATORS, Estimate as Estimate, Estimator as Estimator
from .buyer.knowledge import Knowledge as Knowledge
from .buyer.valuations import VALUES as VALUES, Valuation as Valuation
from .rules import RELEASES as RELEASES, Release as Release
