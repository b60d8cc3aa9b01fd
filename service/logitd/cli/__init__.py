"""The `logitd` command. requests, rich and the server load only once a command needs them."""

import gc
import os
from pathlib import Path

import click

from logitd.cli import models, monitoring, releases
from logitd.cli.calling import main

__all__ = ["main", "models", "monitoring", "releases"]  # each module adds its commands to `main`


@main.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port to listen on.  [default: 8000]")
@click.option("--workers", type=int, help="Serving processes.  [default: one per core, up to 4]")
@click.option(
    "--registry",
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory that holds the models.  [default: models]",
)
def serve(**flags: object) -> None:
    """Run the service. Every setting is also a LOGITD_* variable."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy starts a thread per core
    gc.disable()  # imports make no garbage worth looking for; a worker turns it on again
    from pydantic import ValidationError

    from logitd.settings import Settings
    from logitd.web import server

    given = {name: value for name, value in flags.items() if value is not None}
    try:
        settings = Settings(**given)  # type: ignore[arg-type]
    except ValidationError as error:
        faults = [
            fault for fault in error.errors() if fault["type"] != "default_factory_not_called"
        ]
        raise click.UsageError(
            "; ".join(f"LOGITD_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in faults)
        ) from None
    server.serve(settings)
