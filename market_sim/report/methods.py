"""A real study in sentences: where it stands, what it disclosed, and how it was done."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from market_sim import __version__
from market_sim.aggregation.noise import YES_NO
from market_sim.core.wording import assigned, counted
from market_sim.field.history import History
from market_sim.mechanisms import MECHANISMS

_MODELS = {"gaussian": "linear", "binomial": "logistic", "poisson": "Poisson"}
_AIMS = {"prediction": "the accuracy of predictions", "information": "information about the model"}


def standing(history: History) -> str:
    bid, bought = len(history.everyone.ids), len(history.winners)
    return (
        f"Of {counted(bid, 'bidder')}, {bought:,} won in {counted(len(history.waves), 'wave')} and "
        f"{len(history.payments):,} answered. Released in batches: {len(history.members):,}. "
        f"Held back: {len(history.held):,}. Withdrawn: {len(history.withdrawn):,}."
    )


def bases(history: History) -> str:
    levels = history.everyone.levels
    named = "; ".join(f"{name} = {labels[0]}" for name, labels in levels.items())
    return f"Categories are compared with their base: {named}." if named else ""


def disclosed(history: History) -> list[str]:
    sentences = [
        "The study's folder holds each bidder's id, bid and features, what they were paid, and who "
        "is in which batch. None of that is protected by noise.",
        *_releases(history),
    ]
    if late := len(history.withdrawn & set(history.members["id"])):
        sentences.append(f"{late:,} withdrew too late, and still count in their batch's mean.")
    if history.means.empty:
        return [*sentences, "No mean has been released."]
    return [*sentences, "Each answer is in one batch only, and no released mean was ever changed."]


def _releases(history: History) -> Iterator[str]:
    """A sentence for each way in which means were protected."""
    people: Counter[tuple[float | None, tuple[float, float] | None]] = Counter()
    for step in history.collections:
        people[step.record.epsilon, step.record.clip] += step.table("means")["count"].sum()
    for (epsilon, clip), count in (+people).items():
        answers = counted(count, "answer")
        if clip and clip != YES_NO:
            answers += f", limited to the range {clip[0]:,.10g} to {clip[1]:,.10g},"
        if epsilon:
            yield (
                f"The means of {answers} were released with Laplace noise from OpenDP, which makes "
                f"each answer differentially private at ε = {epsilon:g}."
            )
        else:
            yield (
                f"The means of {answers} were released exactly, with no noise, so whoever knows "
                "the other answers in a batch can work out the last."
            )


def paragraph(history: History) -> str:
    return " ".join([*_purchase(history), *_analysis(history)])


def _purchase(history: History) -> Iterator[str]:
    settings, money = history.settings, history.money().sum()
    used = [step.record.settings for step in history.waves]
    auctions = (each.auction for each in used)
    named = (f"{kind} ({assigned(keys)})" if keys else kind for kind, keys in auctions)
    mechanism = " and then ".join(name for name, _ in groupby(named))
    yield (
        f"We asked {len(history.everyone.ids):,} people for the least price at which they would "
        f"answer, and chose {len(history.winners):,} of them in "
        f"{counted(len(history.waves), 'wave')} with market-sim {history.waves[0].record.version}, "
        f"using the mechanism {mechanism} to buy {_AIMS[str(settings.value)]}."
    )
    ours = [known.kind for known in MECHANISMS if known.is_built_in()]
    entries = [each.mechanism for each in used]
    if all(e["kind"] in ours and MECHANISMS.create(e).promises().truthful for e in entries):
        yield "Within a wave, no bidder could gain by misstating their price."
    if quotas := [quota for step in history.waves for quota in step.record.quotas]:
        yield f"Quotas set the least numbers to buy ({'; '.join(quotas)})."
    if settings.min_payment:
        yield f"No payment was below {settings.min_payment:,.2f}."
    if settings.max_payment:
        yield f"No payment was above {settings.max_payment:,.2f}, and higher bids lost."
    fees = f", plus {money.fees:,.2f} in fees" if money.fees else ""
    answered = len(history.payments)
    yield (
        f"Of those chosen, {answered:,} ({answered / len(history.winners):.0%}) answered, and were "
        f"paid {money.paid:,.2f} in all{fees}."
    )
    if left_out := answered - len(history.members):
        yield f"We left out {left_out:,} of them, who withdrew or were too few to fill a batch."


def _analysis(history: History) -> Iterator[str]:
    if history.means.empty:
        return
    sizes, features = history.means["count"], ", ".join(history.everyone.features)
    span = f"{sizes.min()}" if sizes.min() == sizes.max() else f"{sizes.min()} to {sizes.max()}"
    yield (
        f"Respondents were put in batches of {span} ({len(sizes):,} in all) without regard to "
        "their answers, and only each batch's mean answer was analysed."
    )
    yield from _releases(history)
    if "chance" in history.winners:
        yield "Batches were weighted by one over their members' chances of being chosen."
    if features:
        model = _MODELS[history.settings.family or "gaussian"]
        yield (
            f"We fitted a {model} model of the answer on {features} to those means, as an average "
            "of a ridge and a spike-and-slab estimate (the method blend in market-sim "
            f"{__version__}). Its 95% intervals come from the unpenalised fit, with robust "
            "standard errors where the batches were enough. The overall mean is the model's "
            "prediction, without selection of features, averaged over all bidders."
        )
        if history.settings.family in ("binomial", "poisson"):
            yield "For it, a linear model stands in if the events are too few to fit a curve."
    yield (
        "The estimates assume that, among people with the same features, neither the price asked "
        "nor responding is related to the answer."
    )
