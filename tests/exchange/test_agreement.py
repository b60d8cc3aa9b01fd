"""ONNX and SQL give the service's number, or none."""

import io
import math
import random
import unicodedata

import pandas as pd
import pytest

from tests.exchange.engines import UNSCORED, clock_times, imported, served
from tests.tables import CUSTOMER, as_csv, as_rows, customers, real


def with_levels(server, levels, **fields):
    weights = {f"c={level}": math.sin(place + 1) for place, level in enumerate(levels)}
    return imported(server, [{"name": "c", "levels": levels}], weights, **fields)


@pytest.mark.parametrize("gaps", [True, False])
@pytest.mark.parametrize("on_unknown", ["reject", "average"])
def test_a_trained_model_scores_and_refuses_alike(server, engine, gaps, on_unknown):
    table = as_csv(customers(gaps=gaps))
    version = server.train(table, target="left", on_unknown=on_unknown, threshold=0.4)
    rows = as_rows(customers(100, seed=1))
    rows += [CUSTOMER | {"plan": plan} for plan in ("gold", "Élan", "", "NA", "?")]
    rows += [CUSTOMER | {name: None} for name in CUSTOMER]
    expected = served(server, version, rows)
    assert (UNSCORED in expected) == (on_unknown == "reject")
    assert engine.score(version, rows) == expected


def test_a_real_table_scores_alike(server, engine):
    table = real("titanic_train.csv")
    version = server.train(table, target="Survived")
    rows = as_rows(pd.read_csv(io.BytesIO(table)))
    assert engine.score(version, rows) == served(server, version, rows)


@pytest.mark.parametrize("spelling", ["town {}", "{:05}", "Zürich–l’Ouest {}", "город {}"])
def test_rare_and_new_levels_count_as_other(server, engine, spelling):
    frame = customers(1500)
    frame["town"] = [spelling.format(n % 60 if n < 1470 else n - 1400) for n in range(1500)]
    version = server.train(as_csv(frame), target="left", features="town", categorical="town")
    assert version["features"][0]["pooled"]
    rows = [{"town": spelling.format(n)} for n in range(1, 150)]
    expected = served(server, version, rows)
    assert UNSCORED not in expected
    assert engine.score(version, rows) == expected


def respellings(text):
    draw = random.Random(text)
    yield from (text.upper(), text.lower(), text.casefold(), text.swapcase(), text.title())
    yield from (f" {text}", f"{text}\t", f"\u2003{text}\n", text.replace(" ", "\xa0 "))
    yield unicodedata.normalize("NFD", text)
    yield "".join(chr(ord(x) + 0xFEE0) if "!" <= x <= "~" else x for x in text)
    yield "".join(draw.choice([x.upper(), x.lower()]) for x in text) + " "
    yield text.replace("fi", "ﬁ").replace("K", "\u212a").replace("s", "ſ").replace("ss", "ß")
    for dress in ("0{}", "{}.0", "{}.00", "{},0", "${}", "{} €", "{}e0", "+{}", "{}%", "USD {}"):
        yield dress.format(text)


@pytest.mark.parametrize(
    "levels",
    [
        ["New York", "Köln", "Straße", "İzmir", "Iğdır", "ΟΔΌΣ", "Москва", "서울", "fish", "a.b"],
        ["02134", "7", "1000", "-3", "2.5", "0", "12345678901234567890", "x"],
        ["Yes", "No"],
        ["yes", "no", "maybe"],
    ],
    ids=["words", "numbers", "truths", "answers"],
)
@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("na_values", [["NA", "n/a"], ["99", "É"]], ids=["na", "99"])
def test_another_spelling_never_gets_another_number(server, engine, levels, pooled, na_values):
    listed = [*levels, "(other)"] if pooled else levels
    on_unknown = "reject" if pooled else "average"
    version = with_levels(server, listed, on_unknown=on_unknown, na_values=na_values)
    others = [
        "true",
        "F",
        "y",
        "1",
        "2134",
        "1 000",
        "1’000",
        "1e3",
        "(3)",
        "−3",
        "2,5",
        "-0",
        ".0",
        " ",
    ]
    exact = [*listed, "Unheard of", "555"]
    texts = exact + others + [x for text in listed + na_values + others for x in respellings(text)]
    rows = [{"c": text} for text in texts]
    for text, got, expected in zip(
        texts, engine.score(version, rows), served(server, version, rows), strict=True
    ):
        assert got == expected or (got == UNSCORED and text not in exact), repr(text)


@pytest.mark.parametrize("weight", [0, 1e-200, 1e-5, -3, 1e100])
def test_extreme_numbers_saturate_or_are_refused(server, engine, weight):
    version = imported(server, [{"name": "x"}], {"x": weight})
    sizes = (0.0, 5e-324, 1e-320, 1e-150, 1.0, 236.0, 249.0, 1e9, 1e100)
    rows = [{"x": sign * size} for size in sizes for sign in (1, -1)]
    assert engine.score(version, rows) == served(server, version, rows)
    rows = [{"x": sign * size} for size in (1e101, 1e300, 1.7e308) for sign in (1, -1)]
    assert engine.score(version, rows) == [UNSCORED] * len(rows)


def test_infinity_is_refused_even_where_null_is_not(server, engine):
    version = imported(server, [{"name": "x", "fill": 2}], {"x": 1})
    assert engine.score(version, [{"x": math.inf}, {"x": -math.inf}]) == [UNSCORED] * 2


def test_a_large_mean_loses_no_digits(server, engine):
    frame = customers().assign(spend=lambda frame: 1e9 + frame.spend / 1000)
    version = server.train(as_csv(frame), target="left")
    rows = as_rows(frame[:50])
    assert engine.score(version, rows) == served(server, version, rows)


@pytest.mark.parametrize("fill", [None, 4])
def test_a_number_can_spell_a_missing_value(server, engine, fill):
    version = imported(server, [{"name": "x", "fill": fill}], {"x": 0.01}, na_values=["-99", "0"])
    rows = [{"x": x} for x in (-99.0, 0.0, None, -98.0)]
    expected = served(server, version, rows)
    assert (expected[0] == UNSCORED) == (fill is None)
    assert engine.score(version, rows) == expected


@pytest.mark.parametrize("threshold", [0, 0.5, 1])
def test_the_label_is_1_at_the_threshold_itself(server, engine, threshold):
    version = imported(server, [{"name": "x"}], {"x": 1}, intercept=0, threshold=threshold)
    rows = [{"x": x} for x in (-1e4, -1e-6, 0.0, 1e4)]
    assert engine.score(version, rows) == served(server, version, rows)


def test_names_and_levels_stay_text(server, engine):
    levels = ["O'Neil", 'say "hi"', "back\\", "\\' OR 1=1 --", "a\n  b", "%s {0} ? :x $1", "*/ (;"]
    names = ['a"b', "it's", "c\\", "label", "input_label", "probability", "log_odds", "t", "Add_3"]
    features = [{"name": name, "levels": [*levels, "(other)"]} for name in names]
    weights = {f"{n}={x}": math.sin(len(n) + len(x)) / 3 for n in names for x in levels}
    version = imported(server, features, weights)
    rows = [dict.fromkeys(names, level) for level in [*levels, "new\\"]]
    assert engine.score(version, rows) == served(server, version, rows)


def test_a_thousand_inputs_and_thousands_of_levels_fit(server, engine):
    levels = [f"level number {n}" for n in range(2100)] + ["(other)"]
    features = [{"name": f"x{n}"} for n in range(1100)] + [{"name": "c", "levels": levels}]
    weights = {f"x{n}": math.sin(n) / 9 for n in range(1100)}
    weights |= {f"c={level}": math.cos(n) for n, level in enumerate(levels)}
    version = imported(server, features, weights)
    sparse = {f"x{n}": None for n in range(1100)}
    rows = [{f"x{n}": n % 3 for n in range(1100)} | {"c": c} for c in (levels[-2], "new")]
    rows.append(sparse | {"c": "new"})
    types = dict.fromkeys(sparse, "INTEGER") if engine.name != "onnx" else {}  # to fit in a page
    assert engine.score(version, rows, **types) == served(server, version, rows)


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "+05:30"])
def test_a_time_that_the_service_would_move_gets_no_score(server, engine, zone):
    frame = clock_times(zone)
    version = server.train(as_csv(frame), target="y", dates="at")
    written = [*(x.isoformat() for x in frame["at"][::40]), "2024-05-06 07:08", "2024-05-06"]
    rows = [{"at": text} for text in [*written, "2024-05-06T07:08:09.5+09:00"]]
    assert engine.score(version, rows) == [*served(server, version, rows[:-1]), UNSCORED]
