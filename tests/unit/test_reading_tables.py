"""A file as people save it gives the clean file's model, or an error that names the cause."""

import gzip
import io
import json
import zipfile

import pandas as pd
import pytest

from logitd.errors import Problem
from logitd.tables import delimited, json_rows, parquet
from tests.in_process import notes_of, probabilities, score_file, train
from tests.tables import as_csv, as_rows, customers

CLEAN = customers(120)
TEXT = as_csv(CLEAN).decode()
HEADER, *LINES = TEXT.splitlines()


def restyled(column, style, **arguments):
    return as_csv(
        CLEAN.assign(**{column: CLEAN[column].map(style, na_action="ignore")}), **arguments
    )


def workbook(cover=False, **arguments):
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="xlsxwriter") as writer:
        if cover:
            writer.book.add_worksheet("About").write(0, 0, "Exported in March")
        CLEAN.to_excel(writer, index=False, **arguments)
        if arguments:
            writer.sheets["Sheet1"].write(0, 0, "Customers who left")
    return file.getvalue()


def zipped(**files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "semicolons": as_csv(CLEAN, sep=";"),
    "tabs": as_csv(CLEAN, sep="\t"),
    "pipes": as_csv(CLEAN, sep="|"),
    "spaces": as_csv(CLEAN, sep=" ", na_rep="NA"),
    "aligned columns": as_csv(CLEAN, sep="|", na_rep="NA", quoting=2).replace(b"|", b"   "),
    "decimal commas": as_csv(CLEAN, sep=";", decimal=","),
    "quoted decimal commas": as_csv(CLEAN, decimal=","),
    "thousands marks": restyled("spend", "{:,.2f}".format),
    "european thousands": restyled("spend", european, sep=";"),
    "european thousands between commas": restyled("spend", european).replace(b',00"', b'"'),
    "dollars": restyled("spend", "${:,.2f}".format),
    "euros": restyled("spend", lambda number: european(number) + "\xa0€", sep=";"),
    "percent": restyled("months", "{}%".format),
    "true and false": restyled("paper", {"yes": "TRUE", "no": "FALSE"}.get),
    "ones and zeros": restyled("paper", {"yes": 1, "no": 0}.get),
    "upper case": TEXT.upper().encode(),
    "padding": TEXT.replace(",", " , ").encode(),
    "padded quotes": as_csv(CLEAN, quoting=1).replace(b",", b" , "),
    "all quoted": as_csv(CLEAN, quoting=1),
    "single quotes": as_csv(CLEAN.assign(said="it's, no"), quoting=2, quotechar="'"),
    "single quotes under double ones": b'"months","spend","plan","paper","left"\n'
    + as_csv(CLEAN, quoting=2, quotechar="'", header=False),
    "an apostrophe": as_csv(CLEAN.assign(said="'t is")),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace(",", "\t").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "windows-1252": TEXT.encode("cp1252"),
    "decomposed accents": TEXT.replace("ü", "u\u0308").encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "doubled cr": TEXT.replace("\n", "\r\r\n").encode(),
    "no last line end": TEXT.strip().encode(),
    "blank rows": "\n".join(
        ["", HEADER, "", *LINES[:9], "  ", ",,,,", *LINES[9:], ",,,,", ""]
    ).encode(),
    "title": f"Customers, by plan\nWho left\n\n{TEXT}".encode(),
    "padded title": f"left,,,,\n,,,,\n{TEXT}".encode(),
    "sep line": b"sep=;\r\n" + as_csv(CLEAN, sep=";"),
    "trailing separators": TEXT.replace("\n", ",\n").encode(),
    "trailing separator in the header": "\n".join([HEADER + ",", *LINES]).encode(),
    "trailing separators in the rows": "\n".join([HEADER, *(x + "," for x in LINES)]).encode(),
    "row names": CLEAN.to_csv(index_label=False).encode(),
    "shuffled row names": CLEAN.set_axis([str(n * 7 % 120) for n in range(120)])
    .to_csv(index_label=False, quoting=2)
    .encode(),
    "unnamed index": CLEAN.to_csv().encode(),
    **{
        f"missing as {na}": as_csv(CLEAN, na_rep=na)
        for na in ["NA", "n/a", "#N/A", "nan", "NULL", "?", ".", " "]
    },
    "gzip": gzip.compress(TEXT.encode()),
    "zip": zipped(table=TEXT),
    "zip with other files": zipped(**{"a/t.csv": TEXT, "README.txt": "", "__MACOSX/._t.csv": ""}),
    "json array": json.dumps(as_rows(CLEAN), indent=2).encode(),
    "json in utf-16": json.dumps(as_rows(CLEAN)).encode("utf-16"),
    "json lines": "\n".join(map(json.dumps, as_rows(CLEAN))).encode(),
    "json lines without nulls": "\r\n\r\n".join(
        row.dropna().to_json() for _, row in CLEAN.iterrows()
    ).encode(),
    "parquet": CLEAN.to_parquet(),
    "parquet with types": CLEAN.astype({"plan": "category"})
    .assign(paper=CLEAN.paper == "yes")
    .to_parquet(),
    "parquet with odd dates": CLEAN.assign(
        month=pd.period_range("2020", periods=120, freq="M"),
        seen=pd.date_range("2020", periods=120, tz="+05:30"),
    ).to_parquet(),
    "equal copies of columns": as_csv(pd.concat([CLEAN, CLEAN], axis=1)),
    "parquet with an equal copy": CLEAN.assign(Plan=CLEAN.plan).to_parquet(),
    "an index that starts again": CLEAN.set_axis([0, 1, 2] * 40).to_csv().encode(),
    "xlsx": workbook(),
    "xlsx with a cover sheet": workbook(cover=True),
    "xlsx with a title": workbook(startrow=3, startcol=2),
}


@pytest.fixture(scope="module")
def clean():
    return train(CLEAN, target="left")


@pytest.fixture(params=["one part", "many parts"])
def parts(request, monkeypatch):
    if request.param == "many parts":
        monkeypatch.setattr(delimited, "PART_BYTES", 1500)
        monkeypatch.setattr(parquet, "PART_BYTES", 500)
        monkeypatch.setattr(json_rows, "PART_BYTES", 1500)


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_spelling_trains_and_scores_as_the_clean_file(clean, spelling):
    expected = probabilities(clean, CLEAN)
    version = train(SPELLINGS[spelling], target="left")
    assert (version.rows, version.dropped_rows) == (len(CLEAN), 0)
    assert probabilities(version, CLEAN) == pytest.approx(expected, abs=1e-7)
    scored = [row["probability"] for row in score_file(clean, SPELLINGS[spelling])]
    assert scored == pytest.approx(expected, abs=1e-12)


def stata(version):
    CLEAN[["months"]].to_stata(file := io.BytesIO(), version=version)
    return file.getvalue()


def with_line(number, line):
    lines = TEXT.splitlines()
    lines[number - 1] = line
    return "\n".join(lines).encode()


BROKEN = {
    "a short row": (with_line(90, "3,5.5,plus,yes"), "ragged_row", "line 90 has 4 fields"),
    "a long row": (with_line(91, "3,5,5,plus,yes,no"), "ragged_row", "line 91 has 6 fields"),
    "a cut-off file": (TEXT.encode()[:-9], "ragged_row", "line 121"),
    "an open quote": (with_line(119, '3,5.5,plus,yes,"no'), "ragged_row", "line 119 has a quote"),
    "a stray text": (
        with_line(100, "twelve,5.5,plus,yes,no"),
        "not_a_number",
        "'twelve' in row 99",
    ),
    "infinity": (with_line(100, "3,inf,plus,yes,no"), "not_a_number", "'spend'"),
    "256 fields too many": (with_line(9, "3,5,plus,yes,no" + ",x" * 256), "ragged_row", "line 9"),
    "a NUL": (with_line(7, "3,5,plus\0,yes,no"), "unreadable_table", "Line 7 has a NUL"),
    "a comment above JSON": (b'// rows\n[{"left": 1}]', "invalid_json", "line 1"),
    "no header": ("\n".join(LINES).encode(), "no_header", "columns="),
    "a header short of a name": (with_line(1, "spend,plan,paper,left"), "ragged_row", "line 2"),
    "two of one name": (
        with_line(1, "months,Months ,plan,paper,left"),
        "duplicate_column",
        "1 and 2",
    ),
    "two pairs of one name": (with_line(1, "a,a,b,b,left"), "duplicate_column", "'a', 'b'"),
    "two of one key": (b'[{"a": 1, "A": 2, "left": 1}]', "duplicate_column", "'a', 'A'"),
    "a key that is also nested": (b'[{"a.b": 1, "a": {"b": 2}}]', "duplicate_column", "'a.b'"),
    "a second table": (f"North\n{TEXT}\nSouth\n{TEXT}".encode(), "invalid_row", "on line 125"),
    "two files joined": (TEXT.encode("utf-8-sig") * 2, "invalid_row", "starts on line 122"),
    "a cell beside the table": (
        TEXT.replace("\n", ",\n").encode()[:-1] + b"check",
        "ragged_row",
        "line 121 has 'check' beyond",
    ),
    "a footer": (f"{TEXT}End of report".encode(), "ragged_row", "122 has only 'End of report'"),
    "no line ends": (TEXT.replace("\n", "").encode(), "empty_table", "--data-binary"),
    "only a header": (HEADER.encode() + b"\n\n", "empty_table", "only a header"),
    "nothing": (b"", "empty_table", "no rows"),
    "an empty array": (b"[]", "empty_table", "no rows"),
    "either mark": (b'x,left\n"1,234",yes\n"2,500",no\n950,no\n', "ambiguous_number", "decimal="),
    "either point": (b"x;left\n1.234;yes\n2.500;no\n950;no\n", "ambiguous_number", "'1.234'"),
    "both marks": (b"x;left\n1.5;yes\n2,5;no\n1.250;no\n", "ambiguous_number", "'1.250'"),
    "a late point": (
        b"x;left\n" + b"1;yes\n2;no\n" * 700 + b"1.250;no",
        "ambiguous_number",
        "1.250",
    ),
    "cut-off gzip": (SPELLINGS["gzip"][:-20], "invalid_compression", "cut off"),
    "cut-off parquet": (SPELLINGS["parquet"][:-20], "unreadable_table", "Parquet"),
    "cut-off xlsx": (SPELLINGS["xlsx"][:-200], "unreadable_table", "workbook"),
    "cut-off json": (SPELLINGS["json array"][:-20], "invalid_json", "line"),
    "cut-off json lines": (SPELLINGS["json lines"][:-20], "invalid_json", "Line 120"),
    "rows that are lists": (b"[[1, 2], [3, 4]]", "invalid_row", "Row 1"),
    "deep json": (b"[" * 5000, "json_too_deep", "200"),
    "a row of descriptions": (
        with_line(2, "Months with us,In dollars,,On paper?,Did they leave?"),
        "invalid_row",
        "Delete line 2,",
    ),
    "questions and units": (
        "\n".join([HEADER, "How long?,How much?,Which?,,Gone?", "months,USD,,,", *LINES]).encode(),
        "invalid_row",
        "Delete lines 2 to 3,",
    ),
    "a stray text in the first row": (with_line(2, "twelve,,plus,yes,no"), "not_a_number", "row 1"),
    "one comma among points": (
        b"x;z;left\n" + b"81.125;1;yes\n62.250;2;no\n" * 20 + b"70.500;1,5;no",
        "ambiguous_number",
        "'81.125'",
    ),
    "slips against the table's points": (
        b"x\tz\tleft\n" + b"1,250\t1.5\tyes\n2,500\t2.5\tno\n" * 20 + b"12,50\t1\tno\n" * 3,
        "ambiguous_number",
        "'1,250'",
    ),
    "slips against the table's commas": (
        b"x;z;left\n" + b"1.250;1,5;yes\n2.500;2,5;no\n" * 20 + b"12.50;1;no\n" * 3,
        "ambiguous_number",
        "'1.250'",
    ),
    "thousands points between tabs": (
        b"x\tz\tleft\n" + b"1.250\t1,5\tyes\n950\t2,5\tno\n" * 20,
        "ambiguous_number",
        "'1.250'",
    ),
    "a zip of two tables": (
        zipped(**{"a.csv": TEXT, "b.csv": TEXT}),
        "unreadable_table",
        "'b.csv'",
    ),
    "a cut-off zip": (SPELLINGS["zip"][:-30], "unreadable_table", "zip"),
    "arff": (b"% a remark\n\n@RELATION demo\n@data\n1,2\n", "unreadable_table", "ARFF"),
    "stata": (stata(114), "unreadable_table", "Stata"),
    "newer stata": (stata(118), "unreadable_table", "Stata"),
    "spss": (b"$FL2@(#) IBM SPSS STATISTICS\2\0\0\0", "unreadable_table", "SPSS"),
    "another code page": ("left\nЃ\n".encode("cp1251"), "unreadable_table", "encoding="),
    "a picture": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "unreadable_table", "UTF-8"),
}


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(fault):
    content, code, cause = BROKEN[fault]
    with pytest.raises(Problem) as refusal:
        train(content, target="left")
    assert (refusal.value.code, cause in refusal.value.detail) == (code, True), refusal.value


@pytest.mark.parametrize(("decimal", "highest"), [("point", 2500), ("comma", 950)])
def test_the_decimal_option_settles_an_ambiguous_file(decimal, highest):
    version = train(BROKEN["either mark"][0], target="left", decimal=decimal)
    assert version.features[0].max == highest


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize(
    ("usual", "telling", "highest"),
    [
        ("7;0,5", "1.250;1", 1250),
        ("7;1", "1.250;1|12,50;1", 1250),
        ("NA;0.5", "1,250;1|0,5;1|1;1", 1.25),
        ("1.250;0,5", "2.500;1", 2500),
        ("1.250;1", "|".join(["2,5;1"] * 100), 1250),
    ],
)
def test_a_decimal_mark_counts_wherever_in_the_file_it_shows(usual, telling, highest):
    rows = [usual] * 1500 + telling.split("|")
    for ordered in (rows, rows[::-1]):
        table = "x;z;y\n" + "".join(f"{row};{place % 2}\n" for place, row in enumerate(ordered))
        version = train(table, target="y", features="x")
        assert version.features[0].max == highest
        scored = [row.get("probability") for row in score_file(version, table.encode(), keep="z")]
        assert probabilities(version, pd.DataFrame({"x": [highest]}))[0] in scored


@pytest.mark.parametrize("kind", ["xlsx", "json"])
def test_a_decimal_comma_in_a_text_leaves_typed_numbers_alone(kind):
    frame = pd.DataFrame({"x": ["2,5", 1.013, 2.287, 1.125], "y": [0, 1, 0, 1]})
    frame.to_excel(book := io.BytesIO(), index=False, engine="xlsxwriter")
    content = book.getvalue() if kind == "xlsx" else frame.to_json(orient="records")
    feature = train(content, target="y").features[0]
    assert (feature.min, feature.max) == (1.013, 2.5)


def test_columns_names_a_file_with_no_header_and_is_harmless_with_one(clean):
    for content in (BROKEN["no header"][0], TEXT):
        assert train(content, target="left", columns=HEADER).coefficients == clean.coefficients


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("remark", ['said "no",\nthen left', "5'11\""])
def test_quotes_and_line_ends_inside_cells_shift_nothing(clean, remark):
    content = as_csv(CLEAN.assign(remark=remark)).replace(b'"5\'11"""', b"5'11\"")
    scored = score_file(clean, content, keep="remark")
    assert [row["remark"] for row in scored] == [remark] * len(CLEAN)


def test_a_file_of_one_column_may_have_decimal_commas():
    version = train(CLEAN, target="left", features="spend")
    scored = score_file(version, b'spend\n1,5\n\n2,25\n""\n')
    expected = probabilities(version, pd.DataFrame({"spend": [1.5, 2.25, None]}))
    assert [row["probability"] for row in scored] == pytest.approx(expected)


@pytest.mark.parametrize("write", [as_csv, pd.DataFrame.to_parquet])
def test_names_that_look_like_patterns_are_only_names(write):
    frame = CLEAN.rename(columns={"months": "^m.*$", "plan": "*", "spend": "0"})
    version = train(write(frame), target="left")
    assert [feature.name for feature in version.features] == ["^m.*$", "0", "*", "paper"]
    assert score_file(version, write(frame), keep="*")[0]["*"] == frame["*"][0]
    assert score_file(version, write(frame), False, keep="^m.*$").startswith("^m.*$,probability")


@pytest.mark.parametrize("options", [{"features": "spend"}, {"exclude": "months"}])
def test_two_columns_of_one_name_do_no_harm_if_they_are_not_used(options):
    content = with_line(1, "months,spend,months,paper,left")
    version = train(content, target="left", **options)
    assert version.features[0].name == "spend"
    assert len(score_file(version, content)) == len(CLEAN)


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (lambda: with_line(1, "x" * 5_000_000), "row_too_long"),
        (lambda: with_line(2, "3,5,plus,yes," + "x" * 5_000_000), "row_too_long"),
        (lambda: with_line(3, "3,5,plus,yes," + "x" * 12_000_000), "row_too_long"),
        (lambda: with_line(3, '3,5,plus,yes,"' + "a line\n" * 800_000 + '"'), "row_too_long"),
        (lambda: zipped(table="0" * 21_000_000), "too_large"),
        (lambda: "".join(f'{{"left":1,"k{n}":1}}\n' for n in range(9000)), "too_many_columns"),
    ],
)
def test_a_table_past_a_limit_is_refused_for_that(content, code):
    with pytest.raises(Problem) as refusal:
        train(content(), {"max_upload_bytes": 20_000_000}, target="left")
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("late", "name", "kept"),
    [
        ('{"spend": 2.5, "new": "no"}', "new", "no"),
        ('{"spend": 2.5, "new" : 1}', "new", 1),
        ('{"spend": 2.5, "ID": 7}', "id", 7),
        ('{"spend": 2.5, "id": "a"}', "id", "a"),
        ('{"spend": 2.5, "id": 1.5}', "id", 1.5),
        ('{"spend": 2.5, "id": 9007199254740993}', "id", 9007199254740993),
    ],
)
def test_a_key_or_a_type_that_json_lines_show_late_is_read_too(late, name, kept):
    version = train(CLEAN, target="left", features="spend")
    content = '{"spend": 1.5, "id": 1}\n{"spend": null}\n' * 100 + late
    assert score_file(version, content.encode(), keep=name)[-1][name] == kept


@pytest.mark.parametrize("times", [1, 30])
def test_a_value_that_is_spelled_like_a_columns_name_is_no_header(times):
    kinds = ["ham"] * 6 + ["spam"] * times + ["ham"] * 60 + ["spam", "ham"] * 20
    text = "".join(f"{place % 7}.5,{kind}\n" for place, kind in enumerate(kinds))
    version = train(text, target="spam", columns="x,spam")
    assert version.rows == len(score_file(version, text.encode(), columns="x,spam")) == len(kinds)


def test_a_target_that_names_a_value_is_missing():
    with pytest.raises(Problem, match="The target 'yes' is missing"):
        train(CLEAN, target="yes")


NESTED = [
    {"left": row["left"], "account": {"months": row["months"], "bill": {"spend": row["spend"]}}}
    | {"offer": {"plan": row["plan"]} if row["plan"] else None, "paper": row["paper"]}
    for row in as_rows(CLEAN)
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(NESTED).encode(),
        "\n".join(map(json.dumps, NESTED)).encode(),
        pd.DataFrame(NESTED).to_parquet(),
    ],
    ids=["json", "json lines", "parquet"],
)
def test_the_values_of_nested_objects_are_columns(clean, content):
    version = train(content, target="left")
    names = {"account.months", "account.bill.spend", "offer.plan", "paper"}
    assert (set(version.scope.inputs), notes_of(version, "constant")) == (names, [])
    scored = [row["probability"] for row in score_file(version, content)]
    assert scored == pytest.approx(probabilities(clean, CLEAN), abs=1e-7)
    assert set(train(content, target="left", exclude="account").scope.inputs) == {
        "offer.plan",
        "paper",
    }
