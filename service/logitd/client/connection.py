"""What every part of the client shares."""

import os
from typing import Any, Self

from logitd.client.encoding import as_path
from logitd.client.shapes import Document, Progress, Ref, Table
from logitd.client.transport import Transport
from logitd.client.uploads import open_upload


class Connection:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 30,
        table_timeout: float = 3600,
        retries: int = 3,
        verify: bool | str = True,
    ) -> None:
        """`table_timeout` is the wait for an answer about a table, and `timeout` any other."""
        url = url or os.environ.get("LOGITD_URL") or "http://127.0.0.1:8000"
        if token is None:
            token = os.environ.get("LOGITD_TOKEN") or os.environ.get("LOGITD_PREDICT_TOKEN")
        self._transport = Transport(url, token, timeout, retries, verify)
        self._call = self._transport.call
        self._table_timeout = table_timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def _get(self, path: str, **query: object) -> Document:
        return self._call("GET", path, query=query)

    def _every_page(self, path: str, key: str) -> Document:
        whole = page = self._get(path)
        while page[key] and len(whole[key]) < page["total"]:
            page = self._get(path, offset=len(whole[key]))
            whole[key] += page[key]
        return whole

    def _post(
        self, path: str, table: Table, progress: Progress | None = None, **arguments: Any
    ) -> Document:
        with open_upload(table, progress) as upload:
            return self._call(
                "POST", path, body=upload, read_timeout=self._table_timeout, **arguments
            )


def model_path(name: str, ref: Ref | None = None, *rest: str) -> str:
    return as_path("models", name, *(() if ref is None else ("versions", ref)), *rest)
