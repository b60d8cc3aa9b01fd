from logitd.model.spelling import Missing
from logitd.options import ReadOptions
from logitd.settings import Settings
from logitd.tables import delimited
from logitd.tables.formats import identify, preview_table
from logitd.tables.table import Expectation


def test_a_sorted_table_shows_every_value_of_a_column_that_has_few(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_BYTES", 1000)
    outcomes = ["lost"] * 500 + ["Open", "open", "NA"] + ["won"] * 500
    lines = [f"{row},{outcome},1,2\n" for row, outcome in enumerate(outcomes)]
    (path := tmp_path / "table").write_text("id,state,twice,twice\n" + "".join(lines))
    content = identify(str(path), tmp_path, Settings(), None)
    assert preview_table(content, Expectation(ReadOptions(), 100), Missing(["NA"]))["columns"] == [
        {"name": "id", "values": None},
        {"name": "state", "values": ["lost", "open", "won"]},
        {"name": "twice", "values": None},
    ]
