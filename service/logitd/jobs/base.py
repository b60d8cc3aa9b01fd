"""What a runner's tasks have in common. Most read an upload from a scratch directory."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from logitd.errors import NotFound, Unavailable
from logitd.model.inputs import NumberInput
from logitd.model.version import Version
from logitd.monitoring.drift import Drift
from logitd.options import ReadOptions
from logitd.registry.refs import LIVE
from logitd.registry.store import Store
from logitd.scoring.scorer import Scorer
from logitd.settings import Settings
from logitd.tables.encodings import Encoding
from logitd.tables.formats import Content, identify
from logitd.tables.table import Expectation

_CACHED_VERSIONS = 8


class BaseTasks:
    def __init__(self, settings: Settings, report: Callable[[str, float], None]) -> None:
        self._settings = settings
        self._report = report
        self._store = Store(settings.registry, _CACHED_VERSIONS, settings.cache_bytes)
        self._drift = Drift(settings)

    def _identify(self, upload: str, query: dict[str, Any], version: Version | None) -> Content:
        """`version` is the one that the table is for, or that its training follows."""
        usual = version.options.get("encoding") if version else None
        encoding, limit = Encoding(query.get("encoding"), usual), self._settings.max_upload_bytes
        return identify(upload, Path(upload).parent, self._settings, limit, encoding)

    def _scorer(self, name: str, ref: str | None) -> Scorer:
        """In an option, `live` means the served version, even while that alias is unset."""
        return self._store.scorer(name, None if ref == LIVE else ref)

    def _find(self, name: str, ref: str | None = None) -> Version | None:
        """None if there is no such version, or it is damaged."""
        with suppress(NotFound, Unavailable):
            return self._scorer(name, ref).version
        return None

    def _expect(
        self, options: ReadOptions, names: Sequence[str], versions: Sequence[Version] = ()
    ) -> Expectation:
        """`versions` are those that will score the table."""
        fractions = [
            feature.name
            for version in versions
            for feature in version.features
            if isinstance(feature, NumberInput) and feature.percent_as_fraction
        ]
        return Expectation(options, self._settings.max_columns, names, fractions=fractions)
