"""Sizes past which we refuse before allocating anything."""

from market_sim.core.errors import InputError

LIMITS = {
    "users": 5_000_000,
    "features": 5_000,
    "cells (users × features)": 250_000_000,
    "categories in a column": 1_000,
    "rounds": 1_000_000,
    "runs": 200_000,
}


def check_limit(what: str, size: int, fix: str) -> None:
    if size > LIMITS[what]:
        raise InputError(f"{size:,} {what} is above the limit of {LIMITS[what]:,}; {fix}")


def check_table_size(users: int, features: int) -> None:
    check_limit("users", users, "use fewer users")
    check_limit("features", features, "use fewer features")
    check_limit("cells (users × features)", users * features, "use fewer users or features")
