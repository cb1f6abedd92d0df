from .study import Mean as Mean
