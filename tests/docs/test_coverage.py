"""Whatever a user can call or set is in the docs, and the docs' links lead somewhere."""

import re

import pytest

from logitd import Client
from logitd.cli import main
from logitd.options import EvaluateOptions, PredictOptions, ReadOptions, TrainOptions
from logitd.settings import Settings
from logitd.web.app import create_app
from logitd.web.routing import route_label
from tests.tables import ROOT

FILES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {file.stem: file.read_text() for file in FILES}
EVERYTHING = "".join(PAGES.values())
SOURCE = ROOT / "service/logitd"


def absent(names, text):
    return [name for name in names if not re.search(rf"`(logitd )?{re.escape(name)}[`=(/ ]", text)]


def test_every_setting_is_listed_and_no_other():
    variables = {f"LOGITD_{name.upper()}" for name in Settings.model_fields}
    assert absent(variables, PAGES["operating"]) == []
    assert set(re.findall(r"LOGITD_[A-Z_]+", EVERYTHING)) == variables | {"LOGITD_URL"}


def test_every_option_is_listed():
    assert absent(TrainOptions.model_fields, PAGES["training"]) == []
    assert (
        absent(EvaluateOptions.model_fields - ReadOptions.model_fields.keys(), PAGES["metrics"])
        == []
    )
    assert absent(ReadOptions.model_fields, PAGES["tables"]) == []
    own = PredictOptions.model_fields.keys() - ReadOptions.model_fields
    assert absent(own, PAGES["predicting"]) == []


def test_every_route_is_listed(tmp_path):
    app = create_app(Settings(registry=tmp_path / "models", state_dir=tmp_path / "state"))
    app.extensions["logitd"].close()
    routes = {
        route_label(rule).replace("/versions/{ref}/", "/").removesuffix("/versions/{ref}")
        for rule in app.url_map.iter_rules()
        if not rule.rule.startswith(("/ui/", "/docs/"))
    }
    relative = re.findall(r"`[A-Z]+ (/\w+)`", PAGES["protocols"])  # to MLflow's base URL
    routes -= {f"/models/{{name}}{suffix}" for suffix in relative}
    assert [route for route in routes if f"{route}`" not in EVERYTHING] == []


def test_every_error_code_is_listed():
    kinds = "|".join(re.findall(r"class (\w+)\(Problem\)", (SOURCE / "errors.py").read_text()))
    foreign = ("frames.py", "infer.py", "invocations.py")  # whose errors have no codes
    own = set(SOURCE.rglob("*.py")) - {SOURCE / "serving" / name for name in foreign}
    codes = set(re.findall(rf'(?:{kinds})\(\s*"(\w+)"', "".join(file.read_text() for file in own)))
    assert len(codes) > 50
    assert absent(codes, PAGES["errors"]) == []


def test_every_method_and_command_is_listed():
    assert absent([name for name in dir(Client) if not name.startswith("_")], PAGES["client"]) == []
    assert absent(main.commands, PAGES["cli"]) == []


def test_the_architecture_map_has_every_folder_and_the_readme_every_page():
    parts = [path.name for path in SOURCE.iterdir() if not path.name.startswith(("_", "py."))]
    assert absent(parts, PAGES["architecture"]) == []
    assert [file for file in FILES[2:] if f"(docs/{file.name})" not in PAGES["README"]] == []


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_links_lead_somewhere(file):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text()):
        target = file.parent / path if path else file
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
