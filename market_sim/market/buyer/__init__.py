"""The buyer: what it knows, how it values users, and how it estimates β."""
