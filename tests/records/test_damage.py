"""Of damaged records, what can be read is kept, and the rest is counted and logged."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from logitd.monitoring.records.archive import read_segments
from logitd.monitoring.records.folder import Folder
from logitd.monitoring.records.segments import Reader
from logitd.options import RecordingOptions
from logitd.settings import Settings
from tests.records.calls import Recorded
from tests.servers import Server, eventually, ok, refused
from tests.tables import CUSTOMER


def changed(content, at, bits=0xFF):
    return content[:at] + bytes([content[at] ^ bits]) + content[at + 1 :]


def change_a_byte(path):
    path.write_bytes(changed(path.read_bytes(), path.stat().st_size // 2))


def logged(model):
    lines = map(json.loads, model.server.log.read_text().splitlines())
    lines = [x for x in lines if (x["message"], x.get("model")) == ("records damaged", model.name)]
    return [(line["file"], line["lost"], line["lost_outcomes"]) for line in lines]


def read(content, path):
    """The rows of a segment, and its reader."""
    path.write_bytes(content)
    frames = list(read_segments([reader := Reader(path)]))
    return [(header, *row) for header, frame in frames for row in frame.rows()], reader


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    """A server of one worker, which so writes one segment."""
    with Server(tmp_path_factory.mktemp("single"), 1) as server:
        yield server


@pytest.fixture(scope="module")
def segment(single):
    """Two rows, a batch of five, a row, and a batch of three."""
    model = Recorded(single)
    for rows in (1, 1, 5, 1, 3):
        body = {"features": CUSTOMER} if rows == 1 else {"rows": [CUSTOMER] * rows}
        ok(model.post("predict", json=body))
    return next(model.folder.glob("inbox/*")).read_bytes()


@pytest.mark.parametrize("bits", [0x01, 0xFF])
def test_any_changed_byte_of_a_segment_costs_at_most_one_request(segment, tmp_path, bits):
    whole, reader = read(segment, tmp_path / "segment")
    assert (len(whole), reader.is_damaged) == (11, False)
    for at in range(len(segment)):
        rows, reader = read(changed(segment, at, bits), tmp_path / "segment")
        assert set(rows) <= set(whole), at
        assert len(rows) + reader.lost == 11, at
        assert reader.lost in (0, 1, 3, 5), at
        assert reader.is_damaged or not reader.lost


def test_a_stretch_of_zeros_in_a_segment_is_counted_exactly(segment, tmp_path):
    rows, reader = read(segment[:-700] + bytes(400) + segment[-300:], tmp_path / "segment")
    assert 0 < len(rows) == 11 - reader.lost < 6


def test_a_segment_that_was_cut_short_gives_its_whole_rows(segment, tmp_path):
    rows, reader = read(segment[:-9], tmp_path / "segment")
    assert (len(rows), reader.is_damaged, reader.lost > 0) == (8, True, True)


def test_a_segment_without_seals_is_read_past_any_changed_byte(tmp_path):
    (stored,) = Path(__file__).with_name("format-1").glob("inbox/*")
    content = stored.read_bytes()
    for at in range(8 + int.from_bytes(content[:8], "little"), len(content)):
        rows, reader = read(changed(content, at), tmp_path / "segment")
        assert len(rows) == 3 or (rows and reader.lost), at


def test_a_damaged_segment_is_counted_and_logged_once(single):
    model = Recorded(single)
    for number in range(100):
        model.predict(f"n{number}")
    (segment,) = model.folder.glob("inbox/*")
    change_a_byte(segment)
    for state in (model.state(), model.state()):
        assert (state["rows"], state["lost"]) == (99, 1)
    assert logged(model) == [(f"inbox/{segment.stem}.taken", 1, 0)]


@pytest.mark.parametrize("harm", [Path.unlink, change_a_byte], ids=["removed", "changed"])
@pytest.mark.parametrize(("kind", "lost"), [("file", 2), ("outcomes_file", 0)])
def test_a_damaged_chunk_is_counted_and_logged_once(model, harm, kind, lost):
    model.predict("a")
    model.predict("b")
    model.outcomes({"a": "yes"})
    (chunk,) = json.loads((model.folder / "catalog.json").read_bytes())["chunks"]
    harm(model.folder / "chunks" / chunk[kind])
    model.predict("c")
    assert model.export().id.tolist() == ["a", "b", "c"][lost:]
    state = model.state()
    assert (state["lost"], state["lost_outcomes"], state["outcomes"]) == (lost, 1, 0)
    assert logged(model) == [(f"chunks/{chunk[kind]}", lost, 1)]


def test_removed_chunks_show_in_the_metrics_without_being_asked_for(single):
    """A server of many models works out its gauges seldom, so this one has few."""
    model = Recorded(single)
    model.predict("a")
    model.state()
    shutil.rmtree(model.folder / "chunks")
    gauge = f'logitd_records_lost{{model="{model.name}"}} 1'
    eventually(lambda: gauge in model.server.get("/metrics").text)


@pytest.mark.parametrize(
    ("harm", "code"),
    [
        (lambda path: path.write_bytes(b'{"format": 99}'), "newer_format"),
        (lambda path: path.write_bytes(b"{"), "corrupt_file"),
        (lambda path: path.write_text(path.read_text().replace('s":1,', 's":7,')), "corrupt_file"),
        (Path.unlink, "corrupt_file"),
    ],
    ids=["newer", "cut short", "a changed digit", "removed"],
)
def test_a_damaged_catalog_is_named_and_its_chunks_stay_until_erased(model, harm, code):
    model.predict("in-a-chunk")
    model.state()
    harm(model.folder / "catalog.json")
    model.predict("b")
    refused(model.server.get(model.at("b")), 503, code)
    assert b"in-a-chunk" in model.on_disk()
    assert model.server.delete(f"{model.path}/recording").status_code == 204


def test_damaged_records_still_expire(model):
    model.predict("old")
    model.state()
    (chunk,) = model.folder.glob("chunks/*")
    os.utime(chunk, (0, time.time() - 91 * 86_400))
    (model.folder / "catalog.json").write_bytes(b"{")
    model.predict("new")
    eventually(lambda: not chunk.exists())
    assert b"new" in model.on_disk()


def test_damaged_records_keep_the_newest_files_that_fit(tmp_path):
    folder = Folder(Settings(state_dir=tmp_path), "m")
    folder.start(RecordingOptions(max_bytes=2**20))
    for age, name in enumerate(["inbox/c.open", "inbox/b.open", "chunks/a.parquet"]):
        (folder.path / name).write_bytes(bytes(400_000))
        os.utime(folder.path / name, (0, time.time() - age))
    folder.shed()
    assert sorted(path.stem for path in folder.path.glob("*/*")) == ["b", "c"]
