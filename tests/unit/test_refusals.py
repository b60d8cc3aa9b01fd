"""Tables and options that cannot be trained on, each refused with its cause."""

import numpy as np
import pytest

from logitd.errors import Problem
from tests.in_process import train
from tests.tables import customers, messages

TABLE = customers(300).assign(n=5, w=np.arange(300) % 3, one=1, shop=np.arange(300) % 60)
TEXTS = messages(200).rename(columns={"y": "left"})


@pytest.mark.parametrize(
    ("table", "options", "code", "cause"),
    [
        (TABLE, {"class_weight": "balanced"}, "unknown_option", "true_base_rate="),
        (TABLE, {"l1_ratio": 0.5}, "invalid_option", "penalty=elasticnet"),
        (TABLE, {"form": "curves", "penalty": "l1"}, "invalid_option", "its own penalties"),
        (TABLE, {"increasing": "spend", "penalty": "l1"}, "invalid_option", "increasing and"),
        (TABLE, {"weights": "w", "counts": "n"}, "invalid_option", "only one of"),
        (TABLE, {"reference": "plan"}, "invalid_option", "column:level"),
        (TABLE, {"reference": "plan:gold"}, "invalid_option", "no level of 'plan'"),
        (TABLE, {"positive": "yes", "negative": "YES"}, "invalid_option", "the same value"),
        (TABLE, {"interactions": "months:one"}, "invalid_option", "one value throughout"),
        (TABLE, {"offset": "spend"}, "not_a_number", "has missing values"),
        (TABLE, {"weights": "spend"}, "invalid_weights", "none missing"),
        (TABLE, {"target": "months", "trials": "n"}, "unknown_outcome", "at most 5"),
        (TABLE, {"target": "w", "trials": "n", "positive": 0}, "invalid_option", "cannot swap"),
        (TABLE, {"trials": "n"}, "unknown_outcome", "no number or share"),
        (TABLE.assign(w=(TABLE.left == "no") * 1), {"weights": "w"}, "one_class", "weight is zero"),
        (TABLE.assign(when=None), {"time": "when"}, "not_a_date", "'when'"),
        (TABLE.assign(spend=TABLE.spend * 1e120), {}, "not_a_number", "beyond 1e+100"),
        (TABLE.assign(spend=TABLE.spend * 1e-200), {}, "not_a_number", "less than 1e-190"),
        (TABLE, {"features": "shop", "categorical": "shop"}, "no_features", "min_level_rows=0"),
        (TABLE, {"settings": {"max_inputs": 2}}, "too_many_terms", "LOGITD_MAX_INPUTS"),
        (TEXTS, {"text": "message", "form": "pairs"}, "invalid_option", "takes no text"),
        (TEXTS, {"text": "message", "penalty": "firth"}, "invalid_option", "take no text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_training_that_cannot_be_done_names_its_cause(table, options, code, cause):
    with pytest.raises(Problem) as refusal:
        train(table, **{"target": "left"} | options)
    assert (refusal.value.code, cause in refusal.value.detail) == (code, True), refusal.value
