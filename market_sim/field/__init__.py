"""A real study: from bids to winners and batches, and from a table of means to a model."""
