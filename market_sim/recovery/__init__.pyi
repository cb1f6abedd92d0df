from .regressor import AggregateRegressor as AggregateRegressor
from .restricted_isometry import Isometry as Isometry, isometry as isometry
