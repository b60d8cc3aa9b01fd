"""Full and read-only disks, and damaged files."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.servers import Server, new_name, ok, refused
from tests.tables import PEOPLE, PERSON


def with_mount(*arguments):
    """A prefix that runs the server with this mount, which no other process sees."""
    prefix = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f'mount {" ".join(map(str, arguments))} && exec "$@"',
        "-",
    ]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False).returncode:
        pytest.skip("this user may not make a mount namespace")
    return prefix


@pytest.mark.parametrize("directory", ["registry", "state_dir"])
def test_a_full_disk_gives_a_clear_error_while_predictions_go_on(tmp_path, directory):
    (disk := tmp_path / "disk").mkdir()
    prefix = with_mount("-t tmpfs -o size=8m tmpfs", disk)
    with Server(tmp_path, 1, prefix, **{directory: disk / "own"}) as server:
        server.train(PEOPLE, "m", target="sex")
        filler = Path(f"/proc/{server.process.pid}/root{disk}/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(2**23))
        refused(server.try_train(PEOPLE, "m", target="sex"), 507, "disk_full")
        assert {server.predict("m", PERSON)["version"] for _ in range(50)} == {1}
        assert ok(server.post("/models/m/predict", json={"rows": [PERSON] * 5000}))["failed"] == 0
        filler.unlink()
        assert server.train(PEOPLE, "m", target="sex")["version"] == 2


def test_a_read_only_registry_serves(server, tmp_path):
    registry = tmp_path / "models"
    shutil.copytree(server.registry / "people", registry / "people")
    with Server(tmp_path, 1, with_mount("--bind -o ro", registry, registry)) as replica:
        assert replica.predict("people", PERSON) == server.predict("people", PERSON)
        assert replica.post("/models/people/predict", PEOPLE).ok
        ok(replica.get("/readyz"))
        refused(replica.try_train(PEOPLE, "people", target="sex"), 403, "read_only")
        refused(replica.put("/models/people/aliases/live", json={"version": 1}), 403, "read_only")


@pytest.mark.parametrize("file", ["1/version.json", "refs.json"])
@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda text: text[: len(text) // 2], "corrupt_file"),
        (lambda text: "[]", "corrupt_file"),
        (lambda text: text.replace('"people"', '"peoplf"'), "corrupt_file"),
        (lambda text: text.replace('"format": ', '"format": 9', 1), "newer_format"),
    ],
    ids=["cut", "other JSON", "one letter", "newer"],
)
def test_a_damaged_file_is_refused_by_name_and_harms_no_other_model(server, file, damage, code):
    name = new_name()
    shutil.copytree(server.registry / "people", server.registry / name)
    path = server.registry / name / file
    path.write_text(damage(path.read_text()))
    try:
        assert f"{name}/{file}" in refused(server.try_predict(name, PERSON), 503, code)
        assert server.predict("people", PERSON)["label"] == 1
        assert {"people", name} <= {entry["name"] for entry in ok(server.get("/models"))["models"]}
        if file != "refs.json":
            refused(server.put(f"/models/{name}/aliases/live", json={"version": 1}), 409, code)
            server.train(PEOPLE, name, target="sex")
            assert ["error" in x for x in ok(server.get(f"/models/{name}"))["versions"]] == [
                True,
                False,
            ]
    finally:
        shutil.rmtree(server.registry / name)


def test_a_history_that_is_cut_short_is_refused_also_after_a_later_change(server):
    name = server.train(PEOPLE, target="sex")["model"]
    server.train(PEOPLE, name, target="sex")
    live, path = f"/models/{name}/aliases/live", server.registry / name / "history.jsonl"
    for number in (1, 2, 1):
        ok(server.put(live, json={"version": number}))
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    for number in (2, 1):
        assert "history.jsonl" in refused(server.post(f"{live}/rollback"), 503, "corrupt_file")
        ok(server.put(live, json={"version": number}))


def test_refs_that_cannot_be_read_hide_no_other_model(server):
    name = new_name()
    (server.registry / name / "refs.json").mkdir(parents=True)
    try:
        assert f"{name}/refs.json" in refused(server.try_predict(name, PERSON), 503, "corrupt_file")
        assert {"people", name} <= {entry["name"] for entry in ok(server.get("/models"))["models"]}
    finally:
        shutil.rmtree(server.registry / name)
