"""The options for importing and exporting versions, and for moving aliases."""

from typing import Literal, Self

from pydantic import Field, StrictInt, StrictStr, model_validator

from logitd.options.base import Names, Options


class ImportOptions(Options):
    force: bool = False
    """While `live` is unset, serve the new version even if it would be held back."""


class ExportOptions(Options):
    format: Literal["json", "onnx", "sql"] = "json"
    """`json` can be imported again. `onnx` and `sql` score without this service."""
    table: str | None = None
    """The table that the SQL reads, as `name` or `schema.name`. The default is the model's name."""
    keep: Names = []
    """Columns of that table, such as its key, that the SQL puts before the scores."""

    @model_validator(mode="after")
    def _only_sql_reads_a_table(self) -> Self:
        if self.format != "sql" and (self.table is not None or self.keep):
            raise ValueError("table and keep need format=sql")
        return self


class AliasOptions(Options):
    """What any change of an alias takes."""

    reason: str | None = Field(default=None, max_length=1000)
    """Why, for the history."""
    expected: int | None = None
    """Go ahead only if the alias points at this version now, or with null only if it is unset."""
    expected_position: int | None = None
    """Go ahead only if the model's history still has this many entries."""


class UnsetOptions(AliasOptions):
    force: bool = False
    """Go ahead even if the change would be refused as breaking."""


class RollbackOptions(AliasOptions):
    version: int | None = None
    """Go ahead only if this is the version that the alias goes back to."""
    dry_run: bool = False
    """Change nothing, and say what would happen."""


class PromoteOptions(UnsetOptions):
    version: StrictInt | StrictStr | None = None
    """Where the alias is to point: a number, another alias or `latest`. Required."""
    dry_run: bool = False
    """Change nothing, and say what would happen."""
