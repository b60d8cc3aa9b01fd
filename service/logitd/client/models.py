"""Looking after versions: reading, releasing, exporting and deleting them."""

from typing import Any

from logitd.client.connection import Connection, model_path
from logitd.client.encoding import as_json, as_path
from logitd.client.shapes import Document, Ref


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
        path = model_path(name, None, "history")
        events: list[Document] = self._every_page(path, "history")["history"]
        return events

    def schema(self, name: str, ref: Ref | None = None) -> Document:
        """The JSON Schema of one row."""
        return self._get(model_path(name, ref, "schema"))

    def drift(self, name: str, ref: Ref | None = None, **options: Any) -> Document:
        return self._get(model_path(name, ref, "drift"), **options)

    def promote(self, name: str, ref: Ref, *, alias: str = "live", **options: Any) -> Document:
        """Point an alias at a version. `expected` is where it must point now: None for nowhere."""
        return self._move("PUT", model_path(name, None, "aliases", alias), version=ref, **options)

    def rollback(self, name: str, *, alias: str = "live", **options: Any) -> Document:
        """Move an alias to where it was before. The answer's `breaking` says what that breaks."""
        return self._move("POST", model_path(name, None, "aliases", alias, "rollback"), **options)

    def unset(self, name: str, *, alias: str = "live", **options: Any) -> None:
        self._move("DELETE", model_path(name, None, "aliases", alias), **options)

    def delete_version(self, name: str, ref: Ref) -> None:
        self._call("DELETE", as_path("models", name, "versions", ref))

    def delete_model(self, name: str) -> None:
        self._call("DELETE", model_path(name))

    def export(self, name: str, ref: Ref | None = None, **options: Any) -> bytes:
        """The version as a file, in the `format` json, onnx or sql."""
        path, headers = model_path(name, ref, "export"), {"Accept": "*/*"}
        return self._transport.send("GET", path, query=options, headers=headers).content

    def _move(self, method: str, path: str, **options: Any) -> Document:
        """The options go in the body, where `expected=None` can be told from no condition."""
        return self._call(method, path, body=as_json(options))
