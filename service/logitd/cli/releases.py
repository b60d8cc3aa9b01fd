"""The commands that move aliases."""

from types import EllipsisType

import click

from logitd.cli import figures
from logitd.cli.calling import Run, command
from logitd.cli.flags import Model
from logitd.cli.reports import Document
from logitd.cli.terminal import say, table


def _condition(
    _: click.Context, __: click.Parameter, text: str | None
) -> int | EllipsisType | None:
    if text is None:
        return ...
    if text != "none" and not text.isdecimal():
        raise click.BadParameter("Give a version number, or none.")
    return None if text == "none" else int(text)


_name = click.argument("name")
_alias = click.option("--alias", default="live", show_default=True, help="The alias to move.")
_force = click.option("--force", is_flag=True, help="Go ahead even if callers would break.")
_expected = click.option(
    "--expected",
    metavar="NUMBER|none",
    callback=_condition,
    help="Go ahead only if the alias points there now.",
)


@command()
@_name
@click.argument("ref", required=False)
@_alias
@_expected
@_force
def promote(
    run: Run,
    name: str,
    ref: str | None,
    alias: str,
    expected: int | EllipsisType | None,
    force: bool,
) -> None:
    """Point an alias at a version.

    REF is a version number, another alias or `latest`. Once the alias `live` is set, a new version
    is served only when it is promoted.
    """
    if ref is None:
        name, ref = Model.parse(name)
    if ref is None:
        raise click.UsageError("Name the version too: a number, an alias or latest.")
    move = run.client.promote(name, ref, alias=alias, expected=expected, force=force)
    run.answer(move, _show_move)


@command()
@_name
@_alias
@_expected
def rollback(run: Run, name: str, alias: str, expected: int | EllipsisType | None) -> None:
    """Move an alias back to where it was before."""
    run.answer(run.client.rollback(name, alias=alias, expected=expected), _show_move)


def _show_move(move: Document) -> None:
    was = f" (was {move['previous']})" if move["previous"] not in (None, move["version"]) else ""
    say(f"{move['model']}@{move['alias']} is version {move['version']}{was}.")


@command()
@_name
@_alias
@_force
def unset(run: Run, name: str, alias: str, force: bool) -> None:
    """Remove an alias. Without `live`, the newest is served."""
    run.client.unset(name, alias=alias, force=force)
    run.answer({"model": name, "alias": alias}, lambda _: say(f"{name}@{alias} is unset."))


@command()
@_name
def history(run: Run, name: str) -> None:
    """List a model's changes, the oldest first."""
    run.answer(run.client.history(name), _show_history)


def _show_history(events: list[Document]) -> None:
    fields = ("action", "alias", "version", "previous")
    table(
        ["When (UTC)", "Action", "Alias", ">Version", ">Was"],
        ([figures.moment(event["at"]), *map(event.get, fields)] for event in events),
    )


COMMANDS = [promote, rollback, unset, history]
