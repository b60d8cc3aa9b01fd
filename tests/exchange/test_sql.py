import math
import sqlite3

import pytest

from tests.exchange.engines import UNSCORED, clock_times, export, imported, served
from tests.servers import refused
from tests.tables import as_csv, as_rows, bent

only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture(scope="module")
def version(server):
    return imported(server, [{"name": "x", "fill": 2}], {"x": 0.1})


@pytest.mark.parametrize("kind", ["SMALLINT", "BIGINT", "REAL", "NUMERIC(6, 2)"])
def test_a_number_may_have_any_numeric_type(server, database, version, kind):
    rows = [{"x": 3}, {"x": -7}, {"x": None}]
    assert database.score(version, rows, x=kind) == served(server, version, rows)


@pytest.mark.parametrize(
    ("levels", "kind", "cells"),
    [
        ([1, 2], "INTEGER", [1, 2, 3]),
        ([-1, 2.5], "DOUBLE PRECISION", [-1.0, 2.5, 3.0]),
        (["No", "Yes"], "BOOLEAN", [True, False, None]),
    ],
)
def test_a_category_may_have_its_natural_type(server, database, levels, kind, cells):
    version = imported(server, [{"name": "c", "levels": levels}], {f"c={levels[1]}": 1})
    rows = [{"c": cell} for cell in cells]
    assert database.score(version, rows, c=kind) == served(server, version, rows)


@only_sqlite
@pytest.mark.parametrize("kind", ["REAL", "TEXT", ""])
def test_sqlite_never_reads_text_as_0(server, database, version, kind):
    cells = ["12.50", " 3", "", " ", "NA", "abc", "12abc", "2020-01-01", "0x10", "1,234", 2**60 + 1]
    rows = [{"x": cell} for cell in cells]
    assert database.score(version, rows, x=kind) == served(server, version, rows)


@only_sqlite
def test_sqlite_never_reads_an_absent_column_as_its_name(server, database, version):
    database.load(version["model"], {"other": "REAL"}, [{"other": 1}])
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        database.execute(export(server, version, format="sql").text)


@pytest.mark.parametrize("database", ["duckdb", "postgres"], indirect=True)
def test_nan_is_refused(database, version):
    assert database.score(version, [{"x": math.nan}]) == [UNSCORED]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_backslash_stays_text_where_it_escapes(server, database):
    levels = ["a\\", "\\' --", "\\\\n"]
    version = imported(server, [{"name": "c", "levels": levels}], {"c=a\\": 1})
    database.execute("SET standard_conforming_strings = off")
    rows = [{"c": level} for level in levels]
    assert database.score(version, rows) == served(server, version, rows)


@pytest.mark.parametrize(
    ("option", "table"),
    [("s.Rows", 's."Rows"'), ('s."a.b"', 's."a.b"'), ('x"; DROP y --', '"x""; DROP y --"')],
)
def test_a_table_may_be_qualified_or_oddly_named(server, database, version, option, table):
    database.execute("ATTACH ':memory:' AS s" if database.name == "sqlite" else "CREATE SCHEMA s")
    database.load(table, {"x": "REAL"}, [{"x": 1}])
    query = export(server, version, format="sql", table=option).text
    assert database.execute(query).fetchall() == served(server, version, [{"x": 1}])


def test_kept_columns_come_first_and_the_query_makes_a_view(server, database, version):
    row = {"id": 7, "label": 8, "log_odds": 9, "x": 1}
    database.load("source", dict.fromkeys(row, "INTEGER"), [row])
    query = export(server, version, format="sql", table="source", keep="id,label,log_odds").text
    database.execute(f"CREATE VIEW scores AS {query}")
    cursor = database.execute("SELECT * FROM scores")
    names = [column[0] for column in cursor.description]
    assert names == ["id", "input_label", "log_odds", "probability", "label"]
    assert cursor.fetchall() == [(7, 8, 9, *served(server, version, [row])[0])]


@pytest.mark.parametrize("table", ["", "a.", ".a", "a.b.c.d", '"a', "a\nb", "a\0"])
def test_a_malformed_table_name_is_refused(server, table):
    refused(server.get("/models/people/export", params={"format": "sql", "table": table}), 422)


def test_a_table_needs_the_sql_format(server):
    assert "format=sql" in refused(
        server.get("/models/people/export?table=x"), 422, "invalid_option"
    )


@pytest.mark.parametrize("kind", ["BOOLEAN", "INTEGER", "REAL", "NUMERIC(3, 2)"])
def test_a_flag_may_be_a_boolean_column(server, database, kind):
    version = imported(server, [{"name": "x", "flag": True, "fill": 1}], {"x": 0.7})
    rows = [{"x": cell} for cell in ((True, False, None) if kind == "BOOLEAN" else (1, 0, None))]
    assert database.score(version, rows, x=kind) == served(server, version, rows)


@pytest.mark.parametrize("levels", [[1, 10, 20], [1, 2.5, 10.25]])
def test_a_category_may_be_a_column_that_pads_with_zeros(server, database, levels):
    weights = {f"c={level}": level / 10 for level in levels}
    version = imported(server, [{"name": "c", "levels": [*levels, "(other)"]}], weights)
    rows = [{"c": level} for level in levels]
    assert database.score(version, rows, c="NUMERIC(4, 2)") == served(server, version, rows)


def test_a_padded_text_is_not_taken_for_the_number(server, database):
    version = imported(server, [{"name": "c", "levels": ["3.1", "3.2"]}], {"c=3.1": 1})
    assert database.score(version, [{"c": "3.10"}]) == [UNSCORED]


def test_a_missing_value_code_is_found_in_single_precision(server, database):
    version = imported(server, [{"name": "x", "fill": 0}], {"x": -1}, na_values=["-999.9"])
    assert database.score(version, [{"x": -999.9}], x="REAL") == served(server, version, [{"x": 0}])


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize("parameters", [None, ()], ids=["as it is", "as pandas sends it"])
def test_a_percent_sign_stays_text_where_it_marks_a_parameter(server, database, parameters):
    levels = ["10%", "%s", "a%%b", "(other)"]
    weights = {f"c={level}": place for place, level in enumerate(levels)}
    version = imported(server, [{"name": "c", "levels": levels}], weights)
    rows = [{"c": level} for level in [*levels, "new"]]
    database.load(version["model"], {"c": "TEXT"}, rows)
    scores = database.execute(export(server, version, format="sql").text, parameters).fetchall()
    assert scores == served(server, version, rows)


@pytest.mark.parametrize("database", ["duckdb", "postgres"], indirect=True)
@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York"])
def test_an_instant_gets_the_services_number_or_none_on_any_connection(server, database, zone):
    version = server.train(as_csv(clock_times(zone)), target="y", dates="at")
    rows = [{"at": "2024-01-05T03:30:00+00:00"}, {"at": "2024-07-05T23:30:00+00:00"}]
    styles = ["ISO", "SQL, DMY", "German", "Postgres"] if database.name == "postgres" else ["ISO"]
    for connected_in in ("UTC", "America/New_York", "America/Caracas", "Asia/Kolkata"):
        for style in styles:
            database.execute(f"SET TimeZone = '{connected_in}'")
            if database.name == "postgres":
                database.execute(f"SET DateStyle = '{style}'")
            is_scored = zone == connected_in == "UTC" and style == "ISO"
            expected = served(server, version, rows) if is_scored else [UNSCORED] * 2
            assert database.score(version, rows, at="TIMESTAMPTZ") == expected


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP"])
def test_a_date_may_have_its_natural_type(server, database, kind):
    version = server.train(as_csv(clock_times("America/New_York")), target="y", dates="at")
    rows = [{"at": "2024-01-05" if kind == "DATE" else "2024-01-05 17:30:00"}]
    assert database.score(version, rows, at=kind) == served(server, version, rows)


def test_tables_of_values_are_rows_and_the_scores_keep_their_order(server, database):
    version = server.train(as_csv(bent(2000)), target="y", form="pairs")
    rows = as_rows(bent(3000, seed=1))
    assert database.score(version, rows) == served(server, version, rows)
    values = sum(len(effect["values"]) for effect in version["effects"])
    assert export(server, version, format="sql").text.count("WHEN") < values


def test_more_tables_are_joined_than_one_select_may(server, database):
    levels, names = [f"level {n}" for n in range(40)], [f"subtotal {n}" for n in range(70)]
    weights = {
        f"{name}={x}": math.sin(i + j) for i, name in enumerate(names) for j, x in enumerate(levels)
    }
    version = imported(server, [{"name": name, "levels": levels} for name in names], weights)
    rows = [dict.fromkeys(names, level) for level in [*levels[::9], "new"]]
    assert database.score(version, rows) == served(server, version, rows)
