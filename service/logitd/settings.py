"""Every setting and limit, once. Each is also a `LOGITD_*` environment variable."""

import hashlib
import os
from pathlib import Path
from typing import Any

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from logitd.cores import default_cores

MIB = 2**20


def _default_state_dir(settings: dict[str, Any]) -> Path:
    """One directory per registry, so that servers of different registries share nothing."""
    home = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    registry = os.fsencode(settings["registry"].resolve())
    return home / "logitd" / hashlib.sha256(registry).hexdigest()[:12]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LOGITD_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(default=8000, ge=0, le=65535)
    """The port to listen on."""
    cores: PositiveInt = Field(default_factory=default_cores)
    """How many threads a training, or the scoring of a file, may keep busy."""
    workers: PositiveInt = Field(default_factory=lambda settings: min(settings["cores"], 4))
    """Serving processes."""
    keep_alive_seconds: PositiveInt = 75
    """How long an idle connection stays open. A load balancer should be the first to close one."""
    registry: Path = Path("models")
    """The directory that holds the models."""
    state_dir: Path = Field(default_factory=_default_state_dir)
    """The directory for jobs, uploads, drift counts, metrics and a generated token."""

    token: SecretStr | None = None
    """The bearer token that may do everything."""
    predict_token: SecretStr | None = None
    """A bearer token that may only predict, and read schemas and metrics."""
    log_predictions: bool = False
    """Log a line for each successful prediction and probe too. It holds no inputs or scores."""

    data_root: str | None = None
    """The directory or fsspec URL under which `source=` may name files."""
    dask_address: str | None = None
    """The Dask scheduler that trains on `source=` files."""

    max_upload_bytes: ByteSize = ByteSize(4096 * MIB)
    """The largest body, as sent and once unpacked."""
    max_document_bytes: ByteSize = ByteSize(256 * MIB)
    """The largest table in a format that is read whole: a JSON document or a workbook, unpacked."""
    max_columns: PositiveInt = 10_000
    """The most columns in a table."""
    max_inputs: PositiveInt = 5_000
    """The most inputs in a model."""
    max_terms: PositiveInt = 250_000
    """The most terms in a model."""
    max_jobs: PositiveInt = 16
    """The most trainings that may be queued or running."""
    max_running_jobs: PositiveInt = 2
    """The most trainings that run at once."""
    job_seconds: PositiveFloat = 3600
    """How long a training, an evaluation or the scoring of a file may run."""
    job_retention_seconds: PositiveFloat = 7 * 24 * 3600
    """How long a finished job's record is kept."""
    stall_seconds: PositiveFloat = 60
    """How long an upload or a download may stand still before it is dropped."""
    training_memory_bytes: ByteSize = ByteSize(512 * MIB)
    """How much of a table a training keeps in memory. The rest streams from disk."""
    cached_versions: PositiveInt = 512
    """How many versions each worker keeps loaded."""
    cache_bytes: ByteSize = ByteSize(128 * MIB)
    """About how much memory those may take. The ones used longest ago make room."""

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: object) -> object:
        """Kubernetes sets LOGITD_PORT=tcp://host:port in every pod, if a Service is named logitd.

        That is where the Service listens, and says nothing of where the pod should.
        """
        is_link = isinstance(port, str) and port.startswith("tcp://")
        return cls.model_fields["port"].default if is_link else port

    def without_tokens(self) -> "Settings":
        """For processes that serve nobody."""
        return self.model_copy(update={"token": None, "predict_token": None})
