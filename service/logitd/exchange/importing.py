"""Importing a JSON export, or the plain description of a model that was fitted elsewhere."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, Strict, ValidationError, model_validator

from logitd.documents import Data, parse_json_object
from logitd.errors import Fault, Invalid, TooLarge, Unreadable
from logitd.model.inputs import MISSING_LABEL, OTHER, AnyInput, CategoryInput, NumberInput
from logitd.model.spelling import Levels, Missing, fold, level_key, spell
from logitd.model.upgrade import Term, effects_of, upgrade_version
from logitd.model.version import Coefficient, Draft, Note, Stamp, Version
from logitd.options import NA_VALUES, OnUnknown, Share, Span, Value
from logitd.phrases import listing, nearest, quote
from logitd.registry.store import BrokenSeal, NewerFormat, unseal
from logitd.scoring.scorer import Scorer
from logitd.settings import Settings

Number = Annotated[float, Strict(), Field(ge=-1e100, le=1e100)]  # so a product of two is bounded
Name = Annotated[str, Field(pattern=r"\S")]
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


class DescribedFeature(Data):
    """One input of the model."""

    model_config = ConfigDict(extra="forbid")

    name: Name
    """The name under which callers send its value."""
    type: Literal["number", "category"] | None = None
    """The default is `category` if there are levels, else `number`."""
    levels: list[Value] = []
    """Every value of a category. If `(other)` is listed, any value that is not counts as that."""
    fill: Value | None = None
    """The number or the level that stands in for a missing value."""
    mean: Number | None = None
    """A number's average, for explanations and `on_unknown=average`. The default is `fill` or 0."""
    flag: bool = False
    """Whether a number is 0 or 1, so that true, false, yes and no may stand for it."""
    exact: bool = False
    """Whether a level must be spelled as it is listed, so that `Plus` is not `plus`."""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.type == "category" and not self.levels:
            raise ValueError("a category needs levels")
        if self.type == "number" and self.levels:
            raise ValueError("a number has no levels")
        if self.levels and (self.mean is not None or self.flag):
            raise ValueError("mean and flag are for numbers, not categories")
        if self.exact and not self.levels:
            raise ValueError("exact is for categories, not numbers")
        if self.fill is None:
            return self
        if self.levels and self.fill_level is None:
            raise ValueError(f"fill is {quote(self.fill)}, not one of {listing(self.levels)}")
        if not self.levels and (isinstance(self.fill, str | bool) or abs(self.fill) > 1e100):
            raise ValueError(f"fill must be a number up to 1e100, not {quote(self.fill)}")
        return self

    @property
    def fill_level(self) -> int | None:
        """The index of `fill` among the levels."""
        if self.fill in self.levels:
            return self.levels.index(self.fill)
        return None if self.exact or self.fill is None else Levels(self.levels).find(self.fill)


class Check(Data):
    """A row, and what the original model makes of it."""

    model_config = ConfigDict(extra="forbid")

    features: dict[str, Any]
    """The row's values, by the name of each input."""
    probability: Annotated[Share, Strict()]
    """Of the positive outcome."""


class Description(Data):
    """A logistic regression: log-odds = intercept + sum(coefficient * term)."""

    model_config = ConfigDict(extra="forbid")

    target: Name
    """The name of what is predicted."""
    positive: Value
    """The outcome that the probability is of."""
    negative: Value
    """The other outcome."""
    features: list[DescribedFeature] = Field(min_length=1)
    """The inputs."""
    intercept: Number
    """The log-odds when every term is 0."""
    coefficients: dict[str, Number]
    """By term, in the inputs' given units: `age`, `rank=2`, `age=(missing)`.

    A level that has none counts 0. A `(missing)` term is added to what `fill` contributes.
    """
    threshold: Annotated[Share, Strict()] = 0.5
    """The probability from which the label is 1."""
    on_unknown: OnUnknown = "reject"
    """What predictions do with a null or a level that the description does not provide for."""
    na_values: list[str] = NA_VALUES
    """The spellings of a missing value. One that is also a level stays a level."""
    description: str = Field(default="", max_length=10_000)
    """Free text, stored with the version."""
    checks: list[Check] = Field(default=[], max_length=10_000)
    """Rows whose probability must be reproduced to 1e-9, or nothing is stored."""


def translate(description: Description) -> Draft:
    _check_spellings(description)
    given = _given_terms(description)
    by_input: dict[str, list[Term]] = {feature.name: [] for feature in description.features}
    for term in given:
        by_input[term.input].append(term)
    features = [_input(feature, by_input[feature.name]) for feature in description.features]
    terms, averages = [term for term in given if term.kind != "missing"], []
    for described, feature in zip(description.features, features, strict=True):
        average, when_missing = _contributions(described, by_input[feature.name])
        averages.append(average)
        # A model scores a missing value at the average, so its term makes up the difference.
        if feature.nullable and when_missing != average:
            terms.append(Term(input=feature.name, kind="missing", weight=when_missing - average))
    loose = [feature for feature in description.features if not feature.exact]
    levels = Missing(level for feature in loose for level in _levels(feature))
    return Draft(
        **description.model_dump(
            include={"target", "positive", "negative", "threshold", "on_unknown", "description"}
        ),
        na_values=[text for text in description.na_values if not text or text not in levels],
        features=features,
        effects=effects_of(features, terms),
        baseline=math.fsum([description.intercept, *averages]),
        coefficients=[
            Coefficient.of("(Intercept)", description.intercept),
            *(Coefficient.of(term.label, term.weight, effect=term.effect) for term in given),
        ],
        notes=list(_notes(description)),
    )


def _fault(field: str, message: str) -> Invalid:
    detail = f"{field}: {message}"
    return Invalid.about(field, "invalid_model", detail)


def _levels(feature: DescribedFeature) -> list[str]:
    return [spell(level) for level in feature.levels]


def _check_spellings(description: Description) -> None:
    """No two names, and no two levels, may be spellings of one."""
    if level_key(description.positive) == level_key(description.negative):
        raise _fault("negative", "is the same as positive. Give the other outcome.")
    names: set[str] = set()
    for index, feature in enumerate(description.features):
        if fold(feature.name) in names:
            raise _fault(f"features[{index}].name", f"{quote(feature.name)} is listed twice.")
        names.add(fold(feature.name))
        seen: dict[str, str] = {}
        for level in _levels(feature):
            field = f"features[{index}].levels"
            key = level if feature.exact else level_key(level)
            if not (key or feature.exact):
                term = quote(f"{feature.name}={MISSING_LABEL}")
                raise _fault(field, f"a blank is a missing value. Give it the term {term}.")
            if key in seen:
                pair = listing([seen[key], level])
                raise _fault(field, f"{pair} are one level of {quote(feature.name)}. Merge them.")
            seen[key] = level


def _given_terms(description: Description) -> list[Term]:
    """The term that each coefficient names, with its value."""
    possible: dict[str, list[Term]] = {}
    for feature in description.features:
        terms = [Term(input=feature.name, kind="level", level=x) for x in _levels(feature)]
        terms = terms or [Term(input=feature.name, kind="value")]
        for term in [*terms, Term(input=feature.name, kind="missing")]:
            possible.setdefault(fold(term.label), []).append(term)
    given: dict[str, Term] = {}
    for label, coefficient in description.coefficients.items():
        matches = possible.get(fold(label), [])
        matches = [term for term in matches if term.label == label] or matches
        if not matches:
            raise _unknown_term(label, [terms[0].label for terms in possible.values()])
        if len(matches) > 1:
            raise _fault("coefficients", f"{quote(label)} could be two terms. Rename one.")
        if matches[0].label in given:
            raise _fault("coefficients", f"{quote(label)} is given twice.")
        given[matches[0].label] = matches[0].model_copy(update={"weight": coefficient})
    return list(given.values())


def _unknown_term(label: str, labels: list[str]) -> Invalid:
    hint = f"The terms are {listing(labels)}."
    if fold(label).strip("()") in ("intercept", "const"):
        hint = "It belongs in the field intercept."
    elif meant := nearest(label, labels):
        hint = f"Did you mean {quote(meant)}?"
    return _fault("coefficients", f"{quote(label)} is no term of the features. {hint}")


def _input(described: DescribedFeature, terms: list[Term]) -> AnyInput:
    name, kinds = described.name, {term.kind for term in terms}
    nullable = described.fill is not None or "missing" in kinds
    if not (levels := _levels(described)):
        if "value" not in kinds:
            raise _fault("coefficients", f"{quote(name)} has none. Give it one, even 0.")
        return NumberInput(name=name, nullable=nullable, mean=_mean(described), flag=described.flag)
    without_term = set(levels) - {term.level for term in terms}
    texts = {level for level in described.levels if isinstance(level, str)}
    return CategoryInput(
        name=name,
        nullable=nullable,
        levels=levels,
        shares=[1 / len(levels)] * len(levels),  # how common each is, is not known
        reference=min(without_term) if len(without_term) == 1 else None,
        pooled=OTHER in levels,
        exact=described.exact,
        by_number=described.exact and not texts - {OTHER},
    )


def _mean(number: DescribedFeature) -> float:
    return float(number.fill or 0) if number.mean is None else number.mean


def _contributions(described: DescribedFeature, terms: list[Term]) -> tuple[float, float]:
    """What an input adds to the log-odds on average, and when it is missing."""
    coefficients = {(term.kind, term.level): term.weight for term in terms}
    missing = coefficients.get(("missing", None), 0.0)
    if not described.levels:
        slope = coefficients["value", None]
        return slope * _mean(described), missing + slope * float(described.fill or 0)
    by_level = [coefficients.get(("level", level), 0.0) for level in _levels(described)]
    fill = described.fill_level
    return math.fsum(by_level) / len(by_level), missing + (0.0 if fill is None else by_level[fill])


def _notes(description: Description) -> Iterator[Note]:
    checked = f"Check rows reproduced: {len(description.checks):,}."
    yield Note(code="imported", message=f"Fitted elsewhere, so it has no metrics. {checked}")
    for feature in description.features:
        if feature.fill is not None:
            message = f"A missing {quote(feature.name)} is filled in with {quote(feature.fill)}."
            yield Note(code="filled", column=feature.name, message=message)
    if bare := [
        feature.name
        for feature in description.features
        if not feature.levels and feature.mean is None and feature.fill is None
    ]:
        message = f"Explanations and on_unknown=average take the mean of {listing(bare)} to be 0."
        yield Note(code="no_mean", message=message)


# Reading either, and refusing what cannot be trusted to score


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
        faults = list(
            {f["column"]: f for f in map(_validation_fault, error.errors()[:20])}.values()
        )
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


def _validation_fault(entry: Mapping[str, Any]) -> Fault:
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
