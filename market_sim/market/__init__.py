"""A market for data: its rules, its buyer and aggregator, the Mesa agents, and what is logged."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
