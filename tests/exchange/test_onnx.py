import sys

from logitd.settings import Settings
from logitd.web.app import create_app
from tests.exchange.engines import Runtime, imported, served
from tests.servers import ok


def test_the_graph_has_one_typed_input_per_feature_and_names_its_outcomes(server):
    session = Runtime(server).load(ok(server.get("/models/customers/versions/1")))
    assert {given.name: given.type for given in session.get_inputs()} == {
        "months": "tensor(double)",
        "spend": "tensor(double)",
        "plan": "tensor(string)",
        "paper": "tensor(string)",
    }
    facts = {"target": "left", "positive": "yes", "negative": "no", "threshold": "0.5"}
    assert session.get_modelmeta().custom_metadata_map == facts


def test_an_input_named_like_an_output_gets_a_prefix(server):
    session = Runtime(server).load(imported(server, [{"name": "label"}], {"label": 1}))
    assert [given.name for given in session.get_inputs()] == ["input_label"]


def test_without_the_package_the_error_names_the_extra(server, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "logitd.exchange.onnx", raising=False)
    client = create_app(Settings(registry=server.registry, state_dir=tmp_path)).test_client()
    response = client.get("/models/people/export?format=onnx")
    assert response.status_code == 501
    assert "logitd[onnx]" in response.json["detail"]
    assert client.get("/models/people/export?format=sql").status_code == 200


def test_thousands_of_long_levels_load(server):
    levels = [f"Département {n}: {'a long description ' * 5}".strip() for n in range(4900)]
    features = [{"name": "c", "levels": [*levels, "(other)"]}]
    version = imported(server, features, {f"c={levels[-1]}": 1, "c=(other)": -1})
    rows = [{"c": levels[-1]}, {"c": "new"}]
    assert Runtime(server).score(version, rows) == served(server, version, rows)
