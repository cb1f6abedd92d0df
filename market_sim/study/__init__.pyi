from .expansion import auctions as auctions, build_model as build_model
from .results import Results as Results, load as load
from .runner import run as run
