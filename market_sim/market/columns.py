"""The columns of the results: type and meaning. The manual's tables are generated from these."""

TABLES = ("rounds", "users", "totals", "coefficients")

ROUNDS = {
    "round": (int, "Counted from 1."),
    "budget": (float, "Money offered."),
    "sellers": (int, "Users in the market."),
    "winners": (int, "Users bought."),
    "payments": (float, "Money paid."),
    "true_cost": (float, "The winners' real costs."),
    "budget_used": (float, "payments ÷ budget."),
    "spent": (float, "Money paid for all that is now known: a running total if cumulative."),
    "value": (float, "Realised value; if cumulative, on top of earlier purchases."),
    "total_value": (float, "The sum of `value` so far if cumulative; otherwise `value`."),
    "benchmark_value": (float, "The greedy knapsack's value had true costs been public."),
    "efficiency": (float, "value ÷ benchmark_value. It can pass 1, as greedy is not optimal."),
    "bound_value": (float, "A certified upper bound on any set that true costs allow."),
    "of_bound": (float, "value ÷ bound_value."),
    "ceiling_value": (float, "The greedy knapsack's value on virtual costs c + F/f."),
    "of_ceiling": (float, "value ÷ ceiling_value."),
    "truthful_value": (float, "The value in a twin run in which everyone is truthful."),
    "value_lost": (float, "truthful_value − value."),
    "released_information": (float, "Nats about β in what has been released so far."),
    "information_lost": (float, "Further nats that the same answers would give as single rows."),
    "stranded": (float, "Money paid for answers that are still waiting to be released."),
    "misreports": (int, "Users whose bid was not their cost."),
    "mean_markup": (float, "The mean of bid ÷ cost, over sellers whose cost is above zero."),
    "audited": (int, "Users audited."),
    "truthfulness_violations": (int, "Audited users who could gain by lying."),
    "max_regret": (float, "The largest such gain."),
    "worst_user": (int, "The position of the user with that gain among the round's sellers."),
    "worst_bid": (float, "The bid that gains it."),
    "equilibrium_gap": (float, "Audited users' mean gain from changing the bid they made."),
    "rationality_violations": (int, "Winners paid less than they bid."),
    "budget_overrun": (float, "Money paid beyond the budget."),
    "recovery_error": (float, "‖β̂ − β‖ ÷ ‖β‖."),
    "recovery_bias": (float, "β̂ᵀβ ÷ ‖β‖² − 1: below zero when effects are underestimated."),
    "support_errors": (int, "Coefficients whose sign (−, 0 or +) is wrong."),
    "prediction_rmse": (float, "Root-mean-square error on held-out people."),
    "accuracy": (float, "For 0/1 answers, the share of held-out people classified correctly."),
}

USERS = {
    "round": "Counted from 1. A user has a row in each logged round in which they are selling.",
    "user": "The id column's text, or else the user's position from 0.",
    "group": "The group's label.",
    "strategy": "The strategy's label.",
    "cost": "The true cost.",
    "bid": "The cost reported.",
    "won": "Whether they were bought.",
    "payment": "Money received from the experimenter.",
    "utility": "payment − cost for a winner; otherwise the payment, which should be 0.",
    "transfer": "Side payments received within a ring; negative when paid.",
    "baseline_utility": "Their utility in this round of the twin run, where everyone is truthful.",
    "truthful_utility": "If audited: their utility had they alone bid their cost.",
    "regret": "If audited: the most that any bid gains over truthful_utility.",
    "best_bid": "If audited: that bid, or the cost if none gains.",
}

TOTALS = {
    "user": "With `group` and `strategy`, as in `users`. Everyone has a row, whenever they sold.",
    "earned": "Utility plus transfers, over the whole run.",
    "baseline_earned": "The same in the twin run, where they may have sold in another round.",
}

COEFFICIENTS = {
    "feature": "The feature's name.",
    "true": "Its coefficient in β, which for a real table is a reference and not the truth.",
    "estimate": "Its coefficient in β̂ after the last round.",
}
