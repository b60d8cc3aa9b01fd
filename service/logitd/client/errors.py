"""What the client raises."""

from collections.abc import Mapping, Sequence
from typing import Any, Self


class LogitdError(Exception):
    """A call failed. `code` is stable, and `detail` gives the fault and the way out."""

    def __init__(
        self,
        code: str,
        detail: str,
        status: int | None = None,
        errors: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        super().__init__(code, detail, status, errors)
        self.code = code
        self.detail = detail
        self.status = status
        """The HTTP status, if there was an answer."""
        self.errors = list(errors)
        """The bad cells or options, each with `column`, `message` and perhaps `row`."""

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"

    @classmethod
    def of(cls, problem: Mapping[str, Any]) -> Self:
        return cls(problem["code"], problem["detail"], problem["status"], problem.get("errors", ()))


class Unreachable(LogitdError):
    """No whole answer came. The code is `no_server`, `timeout` or `connection_lost`."""
