"""A real study in sentences: where it stands, what it disclosed, and how it was done."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from market_sim.core.wording import assigned, counted, listed
from market_sim.field.history import History
from market_sim.field.questions import Question
from market_sim.mechanisms import MECHANISMS

_MODELS = {"gaussian": "linear", "binomial": "logistic", "poisson": "Poisson"}
_AIMS = {"prediction": "the accuracy of predictions", "information": "information about the model"}


def standing(history: History) -> str:
    bid, bought = len(history.everyone.ids), len(history.winners)
    return (
        f"Of {counted(bid, 'bidder')}, {bought:,} won in {counted(len(history.waves), 'wave')} and "
        f"{len(history.payments):,} took part. Answers released in batches: "
        f"{len(history.members):,}. Answers held back: {len(history.held):,}. "
        f"People who withdrew: {len(history.withdrawn):,}."
    )


def questions(history: History) -> list[str]:
    return [f"{name}: {_form(each)}." for name, each in history.settings.questions.items()]


def _form(question: Question) -> str:
    if question.scores:
        scored = [f"{label} ({score:g})" for label, score in question.scores.items()]
        return f"one of {listed(scored, 'or')}"
    if question.labels:
        return f"one of {listed(question.labels, 'or')}"
    if question.range:
        moved = ", with other answers moved into that range" if question.clips else ""
        return f"a number from {question.range[0]:.10g} to {question.range[1]:.10g}{moved}"
    return "a number" if question.kind == "number" else "yes or no"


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
    """A sentence for each way in which means were protected, and the total for one person."""
    answers: Counter[float] = Counter()
    spent: Counter[str] = Counter()
    for step in history.collections:
        epsilon = step.record.settings.epsilon
        for name in step.table("members")["id"]:
            answers[epsilon] += 1
            spent[name] += epsilon
    for epsilon, count in answers.items():
        if epsilon < math.inf:
            yield (
                f"The means of {counted(count, 'answer')} were released with Laplace noise from "
                f"OpenDP, which makes each answer differentially private at ε = {epsilon:g}."
            )
        else:
            yield (
                f"The means of {counted(count, 'answer')} are exact. They protect nobody whose "
                "batch agrees, and whoever knows a batch's other answers can work out the last."
            )
    if answers and math.inf not in answers:
        yield f"All of one person's answers together have at most ε = {max(spent.values()):g}."


def paragraph(history: History) -> str:
    return " ".join([*_purchase(history), *_analysis(history)])


def _purchase(history: History) -> Iterator[str]:
    settings, money = history.settings, history.ledger.by_wave().sum()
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
    if least := settings.terms.min_payment:
        yield f"No payment was below {least:,.2f}."
    if all(caps := [each.max_payment or 0 for each in used]):
        yield f"No payment was above {max(caps):,.2f}, and higher bids lost."
    fees = f", plus {money.fees:,.2f} in fees" if money.fees else ""
    answered = len(history.payments)
    yield (
        f"Of those chosen, {answered:,} ({answered / len(history.winners):.0%}) took part, and "
        f"earned  {money.paid:,.2f} in all{fees}."
    )
    if left_out := answered - history.members["id"].nunique():
        yield (
            f"We left out {left_out:,} of them, who gave no answer, withdrew or were too few to "
            "fill a batch."
        )


def _analysis(history: History) -> Iterator[str]:
    if history.means.empty:
        return
    sizes = history.means.drop_duplicates(["question", "batch"])["count"]
    features = ", ".join(history.everyone.features)
    families = [question.family for question in history.settings.questions.values()]
    span = f"{sizes.min()}" if sizes.min() == sizes.max() else f"{sizes.min()} to {sizes.max()}"
    yield (
        f"Respondents were put in batches of {span} ({len(sizes):,} in all) without regard to "
        "their answers, and only each batch's mean answer was analysed."
    )
    yield from _releases(history)
    if "chance" in history.winners:
        yield "Batches were weighted by one over their members' chances of being chosen."
    if features:
        model = listed([name for family, name in _MODELS.items() if family in families], "or")
        yield (
            f"We fitted an unpenalised {model} model of the answer on {features} to those means."
        )
    yield (
        "A mean is the prediction of a linear model, with each bidder's rank in price as a further "
        "feature, averaged over the bidders. It assumes that the answer is about linear in that "
        "rank, and that among like people, responding is unrelated to the answer."
    )
