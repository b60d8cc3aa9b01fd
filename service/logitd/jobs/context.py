"""The first argument of every task: what a runner process keeps from one task to the next."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from logitd.errors import NotFound, Unavailable
from logitd.model.inputs import NumberInput
from logitd.model.version import Version
from logitd.monitoring.drift import Drift
from logitd.options import ReadOptions
from logitd.registry.refs import LIVE
from logitd.registry.store import Store
from logitd.scoring.scorer import Scorer
from logitd.settings import Settings
from logitd.tables.files import Encoding
from logitd.tables.formats import Content, identify
from logitd.tables.table import Expectation

_CACHED_VERSIONS = 8


class Context:
    def __init__(self, settings: Settings, report: Callable[[str, float], None]) -> None:
        self.settings = settings
        self.report = report
        self.store = Store(settings.registry, _CACHED_VERSIONS, settings.cache_bytes)
        self.drift = Drift(settings)

    def identify(self, upload: Path, options: ReadOptions, version: Version | None) -> Content:
        """`version` is the one that the table is for, or that its training follows."""
        usual = version.options.get("encoding") if version else None
        encoding, limit = Encoding(options.encoding, usual), self.settings.max_upload_bytes
        return identify(str(upload), upload.parent, self.settings, limit, encoding)

    def scorer(self, name: str, ref: str | None) -> Scorer:
        """In an option, `live` means the served version, even while that alias is unset."""
        return self.store.scorer(name, None if ref == LIVE else ref)

    def find(self, name: str, ref: str | None = None) -> Version | None:
        """None if there is no such version, or it is damaged."""
        with suppress(NotFound, Unavailable):
            return self.scorer(name, ref).version
        return None

    def expect(
        self, options: ReadOptions, names: Sequence[str], versions: Sequence[Version] = ()
    ) -> Expectation:
        """`versions` are those that will score the table."""
        fractions = [
            feature.name
            for version in versions
            for feature in version.features
            if isinstance(feature, NumberInput) and feature.percent_as_fraction
        ]
        return Expectation(options, self.settings.max_columns, names, fractions=fractions)
