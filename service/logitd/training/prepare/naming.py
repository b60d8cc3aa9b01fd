"""What a column's name says of it. Names are matched as lower-case words: "passenger id"."""

import re

_SUBJECTS = (
    "customer|cust|client|user|account|member|patient|passenger|employee|student|person|subject"
    "|participant|respondent|visitor|household|borrower|applicant"
)
_THINGS = (
    "order|invoice|record|row|case|transaction|loan|session|serial|product|item|phone|policy"
    "|contract|application"
)
_NUMBER = "(?:id|no|nr|num|number|key)"
_BARE_SUBJECT = re.compile(rf"{_SUBJECTS}|pid|uid|hhid|mrn")
_SUBJECT = re.compile(rf"(.* )?(?:{_SUBJECTS}) ?{_NUMBER}( [0-9]+)?|id|(.* )?e ?mail")
_IDENTIFIER = re.compile(
    rf"(.* )?(id|uuid|guid|(?:{_THINGS}) ?{_NUMBER})( [0-9]+)?|id .*"
    r"|index|idx|nr|(s|sl|sr)? ?no|row ?names?|unnamed [0-9]+|index level [0-9]+"
)
_NUMBERED = re.compile(rf"(.* )?(?:{_NUMBER}|code|ref|reference)")
_ROW_INDEX = re.compile(r"column 1|index|unnamed 0( [0-9]+)?|(index )?level 0")
_PERSON = re.compile(r"(.* )?(name|surname)")
_POSTAL = re.compile(r"(.* )?(zip|zip ?code|postal|postal ?code|post ?code|plz|cep)( 5)?")
_DATE = re.compile(r"(?!.*\bto date)(.* )?(date|datetime|timestamp|time stamp|at|ts)|date .*")
_TIME = re.compile(r"(.* )?(time|day|week|month|period|when|dt|created|recorded)")
_BIRTH = re.compile(r"\b(birth|born\b|dob\b)")


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", re.sub("[#№]$", " no", name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()


def is_subject(name: str) -> bool:
    """Whether it identifies the kind of thing that a model is later asked about, new ones too."""
    return is_bare_subject(name) or bool(_SUBJECT.fullmatch(_words(name)))


def is_bare_subject(name: str) -> bool:
    """Such as `patient` or `student`, which may as well be a yes or no, or a topic."""
    return bool(_BARE_SUBJECT.fullmatch(_words(name)))


def is_identifier(name: str) -> bool:
    return name == "(column 1)" or is_subject(name) or bool(_IDENTIFIER.fullmatch(_words(name)))


def may_be_identifier(name: str) -> bool:
    """Such as `lead_number`, which is one if its values are distinct, and else may be a count."""
    return bool(_NUMBERED.fullmatch(_words(name)))


def is_row_index(name: str) -> bool:
    """What pandas calls its index in a file."""
    return bool(_ROW_INDEX.fullmatch(_words(name)))


def is_person(name: str) -> bool:
    return bool(_PERSON.fullmatch(_words(name)))


def is_postal(name: str) -> bool:
    return bool(_POSTAL.fullmatch(_words(name)))


def is_date(name: str) -> bool:
    return bool(_DATE.fullmatch(_words(name)))


def may_be_date(name: str) -> bool:
    """Such as `time` or `month`, which may as well hold a duration."""
    return is_date(name) or bool(_TIME.fullmatch(_words(name)))


def is_birth(name: str) -> bool:
    return bool(_BIRTH.search(_words(name)))
