"""Which questions a collection asks, from those that a study has and those that it is given."""

import math
from collections.abc import Mapping
from typing import Any

from market_sim.core.errors import InputError, log
from market_sim.core.wording import listed
from market_sim.field.history import History
from market_sim.field.questions import Question, how_to_declare
from market_sim.field.settings import StudySettings, check_one_way_to_declare, declared
from market_sim.tables import Table
from market_sim.tables.features import words_of


def with_questions(
    history: History, table: Table, answer: str | None, given: Mapping[str, Any]
) -> tuple[StudySettings, dict[str, Question]]:
    """The settings with all of the study's questions, and those of them that this table answers.

    `given` may have `questions`, `epsilon`, and the `family` and `clip` of the `answer`.
    """
    check_one_way_to_declare(given)
    settings = history.settings.changed({key: given[key] for key in given.keys() & {"epsilon"}})
    questions = dict(settings.questions)
    new = declared(given.get("questions", {}))
    questions |= {spelt(name, questions): question for name, question in new.items()}
    named = [spelt(name, questions) for name in [*new, *filter(None, [answer])]]
    is_described = "family" in given or "clip" in given
    if answer is None and is_described and len(questions) > 1:
        raise InputError("family and clip describe one question; name it with answer (--answer)")
    if answer is not None or is_described or not questions:
        name = spelt(answer or next(iter(questions), "y"), questions)
        if name not in questions:
            questions = _with_new_answer(history, settings, questions, table, name)
        if is_described:
            StudySettings.parse({**dict(settings), **given})  # which checks their types
            questions[name] = Question.described(
                given.get("family"), given.get("clip"), questions[name]
            )
    _check(history, questions, settings.epsilon)
    # A later survey need not ask the earlier questions again, if its own are named.
    absent = [name for name in questions if named and name not in named and not table.matches(name)]
    if absent:
        log.info(f"{table.name} has no answers to {listed([repr(name) for name in absent])}.")
    asked = {name: question for name, question in questions.items() if name not in absent}
    for name in asked:
        table.column(name, "Name the column of answers with --answer.")
    return settings.changed({"questions": questions}), asked


def spelt(name: str, questions: Mapping[str, Question]) -> str:
    """The name as the study spells it, whatever its case or spacing."""
    if name in questions:
        return name
    return next((known for known in questions if words_of(known) == words_of(name)), name)


def _with_new_answer(
    history: History,
    settings: StudySettings,
    questions: dict[str, Question],
    table: Table,
    name: str,
) -> dict[str, Question]:
    """The questions, with this column as a further one, or as the only one under a new name."""
    absent = [known for known in questions if not table.matches(known)]
    if released := [known for known in absent if len(history.members_of(known))]:
        raise InputError(
            f"{table.name}: this study has released means of {released[0]!r}. If {name!r} is the "
            "same question, rename that column. If it is another, declare it with --question"
        )
    if len(questions) == len(absent) <= 1:
        first = next(iter(questions.values()), settings.first_question)
        return {name: first or Question.undeclared(settings.epsilon)}
    return questions | {name: Question.undeclared(settings.epsilon)}


def _check(history: History, questions: Mapping[str, Question], epsilon: float) -> None:
    stored = {words_of(name) for name in [history.settings.cost, *history.everyone.features]}
    for name, question in questions.items():
        if words_of(name) in stored:
            raise InputError(
                f"{name!r} is a column of the bids, which the study stores for everyone, so it "
                "cannot be kept private as a question; leave it out of the questions"
            )
        earlier = history.settings.questions.get(name)
        if earlier and len(history.members_of(name)) and not question.can_follow(earlier):
            raise InputError(
                f"means of {name!r} were released under another declaration, so new ones could not "
                "be pooled with them; keep the question as it was, or only widen its range"
            )
        if question.bounds is None and epsilon < math.inf:
            raise InputError(
                f"privacy noise needs the range of {name!r}; {how_to_declare(name)}. For exact "
                "means, which protect nobody whose batch agrees, give epsilon = inf (--epsilon inf)"
            )
