"""A real auction: from a table of bids to winners, payments and batches."""
