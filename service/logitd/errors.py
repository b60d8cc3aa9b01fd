"""The one family of errors: each carries a stable code, and a detail with the way out."""

import errno
from collections.abc import Sequence
from typing import Any, NotRequired, Self

from typing_extensions import TypedDict


class Fault(TypedDict):
    """One bad cell or option. Rows count from 0, as they index a JSON array."""

    row: NotRequired[int]
    """The row's place, if the fault is in one."""
    column: str | None
    """The column or the option."""
    message: str
    """What is wrong with it."""


class Problem(Exception):
    """Something that went wrong and can be told to the caller."""

    def __init__(self, code: str, detail: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(code, detail, errors)
        self.code = code
        self.detail = detail
        self.errors = list(errors)

    @classmethod
    def about(cls, column: str | None, code: str, detail: str, row: int | None = None) -> Self:
        """A problem whose one fault lies in this column or option, and perhaps in one row."""
        fault: Fault = {"column": column, "message": detail}
        return cls(code, detail, [fault if row is None else {"row": row, **fault}])

    def __str__(self) -> str:
        return self.detail

    def reworded(self, detail: str) -> Self:
        return type(self)(self.code, detail, self.errors)

    def to_dict(self) -> dict[str, Any]:
        """The problem as JSON values, to cross from one process to another."""
        kind = type(self).__name__
        return {"kind": kind, "code": self.code, "detail": self.detail, "errors": self.errors}

    @staticmethod
    def from_dict(fields: dict[str, Any]) -> "Problem":
        kinds = {kind.__name__: kind for kind in Problem.__subclasses__()}
        kind = kinds.get(fields["kind"], Problem)
        return kind(fields["code"], fields["detail"], fields["errors"])


class Unreadable(Problem):
    """The body is not the JSON or the table that it has to be."""


class Unauthenticated(Problem):
    """The token is absent or wrong."""


class Forbidden(Problem):
    """The caller may not do this here."""


class NotFound(Problem):
    """No such model, version, alias or job."""


class Conflict(Problem):
    """The request is sound, but the present state rules it out."""


class TooLarge(Problem):
    """The input is past a stated limit."""


class Invalid(Problem):
    """The input was read, and its content is wrong."""


class Busy(Problem):
    """Too much is waiting already: the same request can succeed later."""


class Unavailable(Problem):
    """Something that the request needs is damaged, stopped or out of reach."""


class NotInstalled(Problem):
    """The request needs an optional extra that this server lacks."""


class DiskFull(Problem):
    """There is no room to write."""


_STATUSES = {
    Unreadable: 400,
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    Invalid: 422,
    Busy: 429,
    NotInstalled: 501,
    Unavailable: 503,
    DiskFull: 507,
}


def status_of(problem: Problem) -> int:
    """Its HTTP status, which the library's errors carry too."""
    return _STATUSES.get(type(problem), 500)


def as_problem(error: BaseException) -> Problem:
    """What to tell the caller of any exception. An unforeseen one shows nothing of itself."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return TooLarge("out_of_memory", "The server ran out of memory. Send a smaller table.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return DiskFull(
            "disk_full", "The server's disk is full, so nothing was stored. Free space and retry."
        )
    if isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        return Forbidden(
            "read_only",
            "The registry or the state directory is read-only for this server, so nothing was "
            "stored. Send changes to a server that can write to both.",
        )
    return Problem("internal_error", "The server failed. Its log has the cause.")
