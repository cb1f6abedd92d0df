"""Bids and answers as survey platforms export them."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import respondents

import market_sim as ms


def test_bids_from_prolific_and_answers_from_qualtrics(field, cli, caplog):
    clean, winners = field(mechanism="spread-prices")
    clean.collect(winners)
    export = respondents().rename(columns={"id": "Participant id", "age": "Age"})
    export = export.assign(Status="APPROVED", Ethnicity=["a", "b"] * 100)
    gone = export[:2].assign(**{"Participant id": ["x", "z"], "Status": ["RETURNED", "APPROVED"]})
    gone[["Age", "site", "Ethnicity"]] = "CONSENT_REVOKED"
    pd.concat([gone, export]).to_csv("prolific.csv", index=False)
    result = cli("clear", "prolific.csv", "--budget", 200, "--features", "age,site", "--study", "s")
    assert "1 returned, 1 with consent revoked" in result.err
    header = "ResponseId,Finished,PROLIFIC_PID,Q1\nResponse ID,Finished,PID,Your pressure?\n"
    header += ",".join(['"{""ImportId"":""x""}"'] * 4) + "\nR_0,False,preview,3\n"
    rows = [f"R_{row.Index},True,{row.id},{row.y}\n" for row in winners.itertuples()]
    Path("qualtrics.csv").write_text(header + "".join(rows))
    assert cli("collect", "s", "qualtrics.csv", "--answer", "q1", "--epsilon", "inf").code == 0
    batches = ms.FieldStudy("s").batches.rename(columns={"Age": "age"}).assign(question="y")
    pd.testing.assert_frame_equal(batches, clean.batches, check_dtype=False)


def test_an_expired_value_is_explained(field):
    people = respondents().astype({"age": object})
    people.loc[4, "age"] = "DATA_EXPIRED"
    with pytest.raises(ms.InputError, match="row 5, column 'age'.*Prolific no longer has"):
        field(people)


@pytest.mark.parametrize(
    "names",
    [("record_id", "redcap_event_name"), ("Record ID", "Event Name")],
    ids=["raw", "labels"],
)
def test_redcap_has_a_row_for_each_event(names, field, cli):
    clean, winners = field(mechanism="spread-prices")
    clean.collect(winners)
    people = respondents()
    events = {
        "enrol": pd.concat([people[["id", "age", "site"]], pd.DataFrame({"id": ["no bid"]})]),
        "bid": people[["id", "cost", "site"]],
        "answer": winners[["id", "y"]],
    }
    export = pd.concat(events, names=[names[1]]).reset_index(0).rename(columns={"id": names[0]})
    export.assign(form_complete=range(len(export))).to_csv("redcap.csv", index=False)
    clear = "clear", "redcap.csv", "--budget", 200, "--features", "age,site", "--study"
    assert "left out 1 records that have no bid" in cli(*clear, "s").err
    assert cli("collect", "s", "redcap.csv", "--epsilon", "inf").code == 0
    pd.testing.assert_frame_equal(ms.FieldStudy("s").batches, clean.batches)
    pd.concat([export, export[:1].assign(age=99)]).to_csv("redcap.csv", index=False)
    problem = f"row {len(export) + 2}, column 'age': an earlier row of this person"
    assert problem in cli(*clear, "t").err
