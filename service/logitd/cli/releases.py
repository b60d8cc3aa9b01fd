"""The commands that move aliases."""

from typing import Any

import click

from logitd.cli import figures
from logitd.cli.arguments import Model
from logitd.cli.calling import Run, command
from logitd.cli.reports import show_breaking
from logitd.cli.terminal import Document, say, table


def _expect(ctx: click.Context, _: click.Parameter, text: str | None) -> None:
    """`--expected none` is the API's null, which is not the same as leaving the flag out."""
    if text is None:
        return
    if text != "none" and not text.isdecimal():
        raise click.BadParameter("Give a version number, or none.")
    ctx.params["expected"] = None if text == "none" else int(text)


_name = click.argument("name")
_alias = click.option("--alias", default="live", show_default=True, help="The alias to move.")
_expected = click.option(
    "--expected",
    metavar="NUMBER|none",
    callback=_expect,
    expose_value=False,
    help="Go ahead only if the alias points there now.",
)


@command(options="PromoteOptions", without=("version",))
@_name
@click.argument("ref", required=False)
@_alias
@_expected
def promote(run: Run, name: str, ref: str | None, alias: str, **options: Any) -> None:
    """Point an alias at a version.

    REF is a version number, another alias or `latest`. Once the alias `live` is set, a new version
    is served only when it is promoted.
    """
    if ref is None:
        name, ref = Model.parse(name)
    if ref is None:
        raise click.UsageError("Name the version too: a number, an alias or latest.")
    run.answer(run.client.promote(name, ref, alias=alias, **options), _show_move)


@command(options="RollbackOptions")
@_name
@_alias
@_expected
def rollback(run: Run, name: str, alias: str, **options: Any) -> None:
    """Go back to the version that was served before."""
    run.answer(run.client.rollback(name, alias=alias, **options), _show_move)


def _show_move(move: Document) -> None:
    verb, past = ("would be", "is") if move["dry_run"] else ("is", "was")
    was = f" ({past} {move['previous']})" if move["previous"] not in (None, move["version"]) else ""
    say(f"{move['model']}@{move['alias']} {verb} version {move['version']}{was}.")
    show_breaking(move["breaking"], move["previous"])
    if move["dry_run"] and move["position"]:
        say(f"Nothing changed. To do just this, add --expected-position {move['position']}.", "dim")


@command(options="UnsetOptions")
@_name
@_alias
@_expected
def unset(run: Run, name: str, alias: str, **options: Any) -> None:
    """Remove an alias. Without `live`, the newest is served."""
    run.client.unset(name, alias=alias, **options)
    run.answer({"model": name, "alias": alias}, lambda _: say(f"{name}@{alias} is unset."))


@command()
@_name
def history(run: Run, name: str) -> None:
    """List a model's changes, the oldest first."""
    run.answer(run.client.history(name), _show_history)


def _show_history(events: list[Document]) -> None:
    def row(event: Document) -> list[object]:
        action = event["action"] + (" (forced)" if event["forced"] else "")
        fields = ("alias", "version", "previous", "serving", "reason")
        return [event["position"], figures.moment(event["at"]), action, *map(event.get, fields)]

    titles = [">", ">When (UTC)", "Action", "Alias", ">Version", ">Was", ">Serving", "Reason"]
    table(titles, map(row, events))


COMMANDS = [promote, rollback, unset, history]
