"""The Mesa side of a market: the model, its users and its experimenter."""
