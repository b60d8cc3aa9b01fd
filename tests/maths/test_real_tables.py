"""Public tables, posted as they are with only a target."""

import io

import numpy as np
import pandas as pd
import pytest

from logitd.errors import Invalid
from tests.in_process import notes_of, score_file, train
from tests.tables import real

TABLES = {
    # file: target, rows used, inputs, columns left out
    "Default.csv": ("default", 10000, 3, []),
    "Howell1.csv": ("male", 544, 3, []),
    "bank.csv": ("y", 4521, 16, []),
    "endometrial.csv": ("HG", 79, 3, []),
    "lbw.csv": ("low", 189, 9, ["id"]),
    "occupancy.csv": ("Occupancy", 8143, 5, ["(column 1)", "date"]),
    "penguins.csv": ("sex", 333, 7, []),
    "penguins.json": ("Sex", 333, 6, []),
    "peres_exam_cp1252.csv": ("Gênero", 103, 3, ["ID Aluno"]),
    "telco_churn.csv": ("Churn", 7043, 19, ["customerID"]),
    "titanic_train.csv": ("Survived", 891, 7, ["Cabin", "Name", "PassengerId", "Ticket"]),
    "ucla_binary.csv": ("admit", 400, 3, []),
    "wdbc.csv": ("diagnosis", 569, 30, ["id"]),
}


@pytest.mark.parametrize("file", TABLES)
def test_a_real_table_trains_with_only_a_target(file):
    target, rows, inputs, left_out = TABLES[file]
    version = train(real(file), target=target)
    assert (version.rows, len(version.features)) == (rows, inputs)
    assert sorted(notes_of(version, "identifier") + notes_of(version, "date")) == left_out
    assert notes_of(version, "possible_leak") == (["bwt"] if file == "lbw.csv" else [])


def test_a_table_with_no_header_asks_for_columns():
    with pytest.raises(Invalid, match="columns="):
        train(real("pima.csv"), target="diabetes")


def test_cells_of_one_space_are_missing_numbers():
    version = train(real("telco_churn.csv"), target="Churn")
    charges = next(feature for feature in version.features if feature.name == "TotalCharges")
    assert (charges.type, round(charges.missing_rate * version.rows)) == ("number", 11)


def test_only_the_passenger_with_no_fare_fails():
    version, passengers = (
        train(real("titanic_train.csv"), target="Survived"),
        real("titanic_test.csv"),
    )
    scored = pd.read_csv(io.StringIO(score_file(version, passengers, False, keep="PassengerId")))
    assert scored.PassengerId.tolist() == list(range(892, 892 + 418))
    assert scored.PassengerId[scored.error.notna()].tolist() == [1044]
    assert scored.PassengerId[scored.probability.isna()].tolist() == [1044]
    averaged = score_file(version, passengers, on_unknown="average")
    assert np.isfinite([row["probability"] for row in averaged]).sum() == 418
