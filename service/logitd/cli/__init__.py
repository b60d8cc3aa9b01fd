"""The `logitd` command. requests, rich and the server load only once a command needs them."""

import click

from logitd import __version__
from logitd.cli import models, monitoring, records, releases, scoring, serve, training


@click.group(
    commands=[
        serve.serve,
        *training.COMMANDS,
        *scoring.COMMANDS,
        *models.COMMANDS,
        *releases.COMMANDS,
        *records.COMMANDS,
        *monitoring.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="logitd")
def main() -> None:
    """Train logistic-regression models, and serve them.

    \b
      logitd serve &
      logitd train people.csv --name people --target sex
      logitd predict people age=34 weight=81 height=183

    A MODEL is a name, for the version that is being served, or NAME@REF with a version number,
    an alias or `latest`. A FILE may be - for standard input.
    """
