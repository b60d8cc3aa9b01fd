"""Reading a JSON export or a description, and refusing what cannot be trusted to score."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from logitd.documents import parse_json_object
from logitd.errors import Fault, Invalid, TooLarge, Unreadable
from logitd.exchange.description import Check, Description, translate
from logitd.model.upgrade import upgrade_version
from logitd.model.version import Draft, Stamp, Version
from logitd.options import Span
from logitd.phrases import listing, quote
from logitd.registry.store import BrokenSeal, NewerFormat, unseal
from logitd.scoring.scorer import Scorer
from logitd.settings import Settings

TOLERANCE = 1e-9
WHAT_TO_SEND = (
    "Send the file from GET /models/{name}/export, or a description with target, positive, "
    "negative, features, intercept and coefficients."
)
_WORDING = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "string_pattern_mismatch": "must not be blank",
    "model_type": "must be an object",
}


def parse_model(content: bytes) -> dict[str, Any]:
    try:
        return parse_json_object(content)
    except Unreadable as problem:
        detail = f"{problem} A pickle or an ONNX file is never loaded. {WHAT_TO_SEND}"
        raise problem.reworded(detail) from None


def read_model(document: dict[str, Any], settings: Settings) -> Draft:
    """An export gives the `Version` that it was, with its name and number."""
    try:
        if document.keys() & {"checksum", "document"}:
            draft, checks = _exported(document), []
            terms = sum(max(len(effect.values) - 2, 1) for effect in draft.effects)
            _check_size(len(draft.features), terms, settings)
        else:
            description = _description(document)
            terms = sum(max(len(feature.levels) - 1, 1) for feature in description.features)
            _check_size(len(description.features), terms, settings)
            draft, checks = translate(description), description.checks
    except ValidationError as error:
        faults = list({f["column"]: f for f in map(_fault, error.errors()[:20])}.values())
        raise Invalid("invalid_model", " ".join(f["message"] for f in faults), faults) from None
    _reproduce(draft, checks)
    return draft


def _exported(sealed: dict[str, Any]) -> Draft:
    try:
        content = unseal(sealed, upgrade_version)
    except NewerFormat as error:
        raise Invalid("newer_format", f"The export {error}. Upgrade logitd.") from None
    except BrokenSeal as error:
        detail = f"The export {error}, so it was edited or damaged. Export it again."
        raise Invalid("corrupt_export", detail) from None
    is_stamped = isinstance(content, dict) and content.keys() >= Stamp.model_fields.keys()
    draft = (Version if is_stamped else Draft).model_validate(content)
    if isinstance(draft, Version):
        draft = draft.model_copy(update={"revised_from": None})  # a number in another registry
    if draft.options.get("recorded") and "until" not in draft.options:
        # The copy has a new time, and must not seem to have seen the records made since.
        draft.options.update(Span(until=content.get("created_at")).given())
    return draft


def _description(document: dict[str, Any]) -> Description:
    if "baseline" in document and "coefficients" in document:
        raise Invalid("invalid_model", f"This is a version document, not an export. {WHAT_TO_SEND}")
    if not document.keys() & Description.model_fields.keys():
        sent = listing(document) or "no field"
        raise Invalid("invalid_model", f"The body has {sent}. {WHAT_TO_SEND}")
    return Description.model_validate(document)


def _fault(entry: Mapping[str, Any]) -> Fault:
    steps, message = list(entry["loc"]), entry["msg"].removeprefix("Value error, ")
    if steps and steps[-1] in ("str", "bool", "int", "float"):  # one try of each kind of value
        steps, message = steps[:-1], "must be text, a finite number, true or false"
    field = "".join(map(_step, steps)).removeprefix(".")
    message = _WORDING.get(entry["type"], message)
    return {"column": field or None, "message": f"{field or 'The model'}: {message}."}


def _step(key: str | int) -> str:
    plain = isinstance(key, str) and key.isidentifier() and len(key) < 80
    return f".{key}" if plain else f"[{quote(key)}]"


def _check_size(inputs: int, terms: int, settings: Settings) -> None:
    """Every level and knot counts as a term, since it takes room even without a coefficient."""
    sizes = {"inputs": (inputs, settings.max_inputs), "terms": (terms, settings.max_terms)}
    for what, (count, limit) in sizes.items():
        if count > limit:
            raise TooLarge(
                "too_many_terms",
                f"The model has {count:,} {what}, and the limit is {limit:,}. "
                f"Import a smaller one, or raise LOGITD_MAX_{what.upper()}.",
            )


def _reproduce(draft: Draft, checks: list[Check]) -> None:
    scorer = Scorer(Version.model_construct(**dict(draft)))
    faults: list[Fault] = [
        {"row": row, "column": None, "message": f"checks[{row}]: {message}"}
        for row, check in enumerate(checks)
        if (message := _discrepancy(scorer, check))
    ]
    if faults:
        raise Invalid(
            "check_failed",
            f"{len(faults):,} of {len(checks):,} check rows are not reproduced, so nothing was "
            f"stored. {faults[0]['message']}",
            faults[:20],
        )


def _discrepancy(scorer: Scorer, check: Check) -> str | None:
    try:
        probability = scorer.score(check.features, scorer.version.on_unknown).probability
    except Invalid as problem:
        return problem.detail
    if abs(probability - check.probability) <= TOLERANCE:
        return None
    return (
        f"the description gives {probability!r}, not {check.probability!r}. See that the "
        "coefficients are unscaled and unrounded, and that the probability is of `positive`."
    )
