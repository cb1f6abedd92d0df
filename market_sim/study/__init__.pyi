from .expansion import build_model as build_model
from .first_rounds import auctions as auctions
from .results import Results as Results, load as load
from .runner import run as run
