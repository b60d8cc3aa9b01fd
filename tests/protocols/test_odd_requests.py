"""Nearly right requests, which get further in than those made from the OpenAPI document."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables import CUSTOMER, PERSON

CELLS = st.one_of(
    st.none(), st.booleans(), st.floats(), st.sampled_from([1, 10**400, "plus", "no", "{", [], {}])
)
SIZES = {"BOOL": 1, "BYTES": 4, "FP16": 2, "FP32": 4, "FP64": 8, "INT8": 1, "UINT64": 8}
MODELS = st.sampled_from([("people", list(PERSON)), ("customers", list(CUSTOMER))])


def cells(count):
    return st.lists(CELLS, min_size=count, max_size=count)


@settings(max_examples=150)
@given(MODELS, st.integers(0, 3), st.data())
def test_no_tensor_gets_a_500(server, model, rows, data):
    (name, features), inputs, binary = model, [], b""
    for feature in features:
        datatype = data.draw(st.sampled_from(list(SIZES)))
        parameters = {"content_type": data.draw(st.sampled_from([None, "pd_json"]))}
        tensor = {"name": feature, "datatype": datatype, "shape": [rows], "parameters": parameters}
        if data.draw(st.booleans()):
            tensor["data"] = data.draw(cells(rows))
        else:
            size = parameters["binary_data_size"] = rows * SIZES[datatype]
            binary += data.draw(st.binary(min_size=size, max_size=size))
        inputs.append(tensor)
    options = {"on_unknown": "average", "binary_data_output": data.draw(st.booleans())}
    head = json.dumps({"inputs": inputs, "parameters": options}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    response = server.post(f"/v2/models/{name}/infer", head + binary, headers=headers)
    assert response.status_code in (200, 400), response.text


@settings(max_examples=150)
@given(MODELS, st.data())
def test_no_data_frame_gets_a_500(server, model, data):
    name, features = model
    lists = st.lists(cells(len(features)) | CELLS, max_size=3)
    records = st.lists(st.fixed_dictionaries(dict.fromkeys(features, CELLS)) | CELLS, max_size=3)
    columns = st.fixed_dictionaries(dict.fromkeys(features, cells(2) | CELLS))
    split = st.fixed_dictionaries({"data": lists}, optional={"columns": st.just(features)})
    form, content = data.draw(
        st.tuples(st.just("inputs"), lists | records | columns)
        | st.tuples(st.just("dataframe_split"), split)
    )
    body = json.dumps({form: content, "params": {"on_unknown": "average"}})
    response = server.post(f"/models/{name}/invocations", body)
    assert response.status_code in (200, 400), response.text
