"""Records of each format number still open. `format-1` has a chunk, outcomes and a segment."""

import shutil
from pathlib import Path

import polars as pl

from logitd.monitoring.records.archive import open_archive
from logitd.monitoring.records.export import export
from logitd.monitoring.records.folder import Folder
from logitd.options import RecordsOptions
from logitd.settings import Settings


def test_format_1_opens_whole(tmp_path):
    folder = Folder(Settings(state_dir=tmp_path), "customers")
    shutil.copytree(Path(__file__).with_name("format-1"), folder.path)
    with open_archive(folder) as archive:
        export(archive, RecordsOptions(format="parquet"), tmp_path / "export")
    records = pl.read_parquet(tmp_path / "export")
    assert records.select("id", "outcome", "months", "spend", "plan").rows() == [
        ("in-a-chunk", "yes", 12, 900.5, "plus"),
        ("one-row", None, 1, None, "Für Profis"),
        ("007", None, 2, 900.5, None),
        ("8", None, 3, 900.5, "basic"),
    ]
    assert records["probability"].is_between(0.1, 0.9).all()
