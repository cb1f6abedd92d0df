from .estimates import Mean as Mean
