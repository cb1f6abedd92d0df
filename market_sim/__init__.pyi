from .core.errors import InputError as InputError
from .envs import parallel_env as parallel_env, vector_env as vector_env
from .field.study import FieldStudy as FieldStudy
from .incentives import audit as audit
from .mechanisms import clear as clear, clear_many as clear_many
from .planning import plan as plan
from .recovery import AggregateRegressor as AggregateRegressor
from .study import load as load, run as run
from .study.games import (
    deterrence as deterrence,
    equilibrium as equilibrium,
    exploitability as exploitability,
)
from .value import InformationGain as InformationGain

__version__: str
