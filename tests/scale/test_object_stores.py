"""A data root on S3, served by moto on loopback. Where it can, a directory is tried as well."""

import gzip
import json

import fsspec
import pytest
from botocore.exceptions import EndpointConnectionError
from moto.server import ThreadedMotoServer
from s3fs import S3File, S3FileSystem

from logitd.errors import Problem
from logitd.tables import delimited
from tests.in_process import coefficients_of, retrain, train
from tests.servers import free_port, new_name
from tests.tables import as_csv, as_rows, customers

FRAME = customers(600)
HALVES = [FRAME[:300], FRAME[300:]]
WRITERS = {
    "csv": as_csv,
    "semicolons": lambda frame: as_csv(frame, sep=";", decimal=","),
    "gzip": lambda frame: gzip.compress(as_csv(frame)),
    "lines": lambda frame: "\n".join(map(json.dumps, as_rows(frame))).encode(),
    "parquet": lambda frame: frame.to_parquet(index=False, row_group_size=100),
}


@pytest.fixture(scope="module")
def store():
    """Another program's connection to the store, which shares no cache with the server's."""
    port = free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
        server.start()
        store = fsspec.filesystem("s3", skip_instance_cache=True)
        store.mkdir("tables")
        yield store
        server.stop()


class Root:
    def __init__(self, system, url):
        self.system, self.url = system, url

    def put(self, name, content):
        self.system.pipe(f"{self.url}/{name}", content)

    def train(self, source, **options):
        return train(b"", {"data_root": self.url}, target="left", source=source, **options)


@pytest.fixture
def bucket(store):
    return Root(store, f"s3://tables/{new_name()}")


@pytest.fixture(params=["s3", "directory"])
def root(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("bucket")
    return Root(fsspec.filesystem("file", auto_mkdir=True), str(tmp_path))


@pytest.mark.parametrize("kind", WRITERS)
def test_files_on_s3_give_the_model_of_the_whole_table(bucket, kind, monkeypatch):
    monkeypatch.setattr(delimited, "PART_BYTES", 4000)
    for number, half in enumerate(HALVES):
        bucket.put(f"part-{number}", WRITERS[kind](half))
    expected = coefficients_of(train(FRAME, target="left"))
    assert coefficients_of(bucket.train("part-*")) == pytest.approx(expected, rel=1e-7)


def test_a_retrain_sees_files_that_were_added_or_rewritten(bucket):
    bucket.put("sales/a.csv", as_csv(FRAME[:200]))
    assert bucket.train("sales/*.csv").rows == 200
    bucket.put("sales/a.csv", as_csv(HALVES[0]))
    bucket.put("sales/b.csv", as_csv(HALVES[1]))
    assert bucket.train("sales/*.csv").rows == 600


def test_a_glob_skips_what_writers_keep_for_themselves_unless_it_is_named(root):
    root.put("out/part-0.csv", as_csv(HALVES[0]))
    root.put("out/_temporary/0/part-1.csv", as_csv(FRAME[:200]))
    for name in ("_metadata", "_SUCCESS", ".part-0.csv.crc"):
        root.put(f"out/{name}", b"\0\1")
    assert root.train("out/**").rows == root.train("**/*.csv").rows == 300
    assert root.train("out/_temporary/*/*.csv").rows == 200


def test_the_encoding_applies_to_every_file(root):
    root.put("a.csv", as_csv(FRAME.assign(plan=["Тула", "Омск"] * 300)).decode().encode("cp1251"))
    levels = root.train("*.csv", encoding="cp1251", features="plan").features[0].levels
    assert levels == ["Омск", "Тула"]


def test_a_bucket_that_is_not_there_is_named_as_the_fault(store):
    with pytest.raises(Problem) as refusal:
        Root(store, "s3://absent/data").train("*.csv")
    assert refusal.value.code == "source_not_found"


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("failing", ["_find", "_info", "_fetch_range"])
def test_a_store_that_goes_out_of_reach_is_named_without_its_address(
    bucket, kind, failing, monkeypatch
):
    def fail(*_, **__):
        raise EndpointConnectionError(endpoint_url="http://private")

    bucket.put("a/part", WRITERS[kind](FRAME))
    monkeypatch.setattr(S3File if failing == "_fetch_range" else S3FileSystem, failing, fail)
    with pytest.raises(Problem) as refusal:
        bucket.train("*/*")
    assert (refusal.value.code, "private" in refusal.value.detail) == ("store_unavailable", False)


def test_an_inherited_code_page_is_not_forced_on_utf_8(root):
    table = as_csv(FRAME.assign(plan=["Тула", "Омск"] * 300))
    root.put("a.csv", table)
    first = train(table.decode().encode("cp1251"), target="left", encoding="cp1251")
    version = retrain(first, b"", {"data_root": root.url}, like="1", source="a.csv")
    assert version.scope.inputs["plan"].levels == ["Омск", "Тула"]


@pytest.mark.parametrize(
    "name", ["at=10%3A30/a.csv", "a [1].csv", "100%.csv", "a#1.csv", "_[a].csv"]
)
def test_a_file_can_be_named_whatever_its_name_holds(root, name):
    root.put(name, as_csv(HALVES[0]))
    root.put("a 1.csv", as_csv(FRAME[:200]))
    assert root.train(name).rows == 300


def test_a_glob_may_hold_an_escaped_character(root):
    root.put("at=10%3A30/a [1].csv", as_csv(HALVES[0]))
    assert root.train("at=10%3A30/*.csv").rows == 300


@pytest.mark.parametrize("path", ["%2e%2e/a", "..%2Fa", "%252e%252e/a", "..\\a", "..#", "..?"])
def test_a_path_that_a_store_might_decode_to_lead_outside_is_refused(bucket, path):
    with pytest.raises(Problem) as refusal:
        bucket.train(path)
    assert refusal.value.code == "outside_data_root"
