"""Looking after versions: reading, releasing, exporting and deleting them."""

from types import EllipsisType
from typing import Literal

from logitd.client.connection import Connection, model_path
from logitd.client.encoding import as_json, as_path
from logitd.client.shapes import (
    Document,
    Ref,
)

Expected = int | EllipsisType | None


class Models(Connection):
    def models(self) -> list[Document]:
        models: list[Document] = self._every_page("/models", "models")["models"]
        return models

    def model(self, name: str) -> Document:
        """Its `versions` and `aliases`, and which version is `serving`."""
        return self._every_page(model_path(name), "versions")

    def show(self, name: str, ref: Ref | None = None) -> Document:
        """The version document."""
        if ref is None:
            ref = self._get(model_path(name), limit=1)["serving"]
        return self._get(model_path(name, ref))

    def history(self, name: str) -> list[Document]:
        """The oldest change first."""
        events: list[Document] = self._every_page(model_path(name, None, "history"), "history")[
            "history"
        ]
        return events

    def schema(self, name: str, ref: Ref | None = None) -> Document:
        """The JSON Schema of one row."""
        return self._get(model_path(name, ref, "schema"))

    def drift(self, name: str, ref: Ref | None = None, *, hours: int | None = None) -> Document:
        return self._get(model_path(name, ref, "drift"), hours=hours)

    def promote(
        self,
        name: str,
        ref: Ref,
        *,
        alias: str = "live",
        expected: Expected = ...,
        force: bool = False,
    ) -> Document:
        """Point an alias at a version. `expected` is where it must point now: None for nowhere."""
        body = as_json({"version": ref, "force": force, **_condition(expected)})
        return self._call("PUT", model_path(name, None, "aliases", alias), body=body)

    def rollback(self, name: str, *, alias: str = "live", expected: Expected = ...) -> Document:
        """Move an alias to where it was before."""
        path = model_path(name, None, "aliases", alias, "rollback")
        return self._call("POST", path, body=as_json(_condition(expected)))

    def unset(self, name: str, *, alias: str = "live", force: bool = False) -> None:
        self._call("DELETE", model_path(name, None, "aliases", alias), query={"force": force})

    def delete_version(self, name: str, ref: Ref) -> None:
        self._call("DELETE", as_path("models", name, "versions", ref))

    def delete_model(self, name: str) -> None:
        self._call("DELETE", model_path(name))

    def export(
        self,
        name: str,
        ref: Ref | None = None,
        *,
        format: Literal["json", "onnx", "sql"] = "json",
        table: str | None = None,
    ) -> bytes:
        """`table` names the table that the SQL reads."""
        query = {"format": format, "table": table}
        path, headers = model_path(name, ref, "export"), {"Accept": "*/*"}
        return self._transport.send("GET", path, query=query, headers=headers).content


def _condition(expected: Expected) -> Document:
    return {} if expected is ... else {"expected": expected}
