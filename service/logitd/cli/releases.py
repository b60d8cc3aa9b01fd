"""The commands that compare versions and move aliases."""

import sys
from typing import Any

import click

from logitd.cli import arguments
from logitd.cli.arguments import ModelRef, fields_of
from logitd.cli.calling import Exit, Run, command, unless_done
from logitd.cli.reports import show_breaking, show_comparison
from logitd.cli.terminal import Document, Row, count, moment, progress_bar, say, table
from logitd.phrases import percent


def _expect(ctx: click.Context, _: click.Parameter, text: str | None) -> None:
    """`--expected none` is the API's null, which is not the same as leaving the flag out."""
    if text is None:
        return
    if text != "none" and not text.isdecimal():
        raise click.BadParameter("Give a version number, or none.")
    ctx.params["expected"] = None if text == "none" else int(text)


_alias = click.option("--alias", default="live", show_default=True, help="The alias to move.")
_expected = click.option(
    "--expected",
    metavar="NUMBER|none",
    callback=_expect,
    expose_value=False,
    help="Go ahead only if the alias points there now.",
)


@command(options="CompareOptions")
@arguments.name_argument
@arguments.optional_file
@click.option("--check", is_flag=True, help="Exit with 5 unless b is better.")
def compare(run: Run, name: str, file: str | None, check: bool, **options: Any) -> None:
    """Score two versions on the same rows.

    The exit code is 5 if the version a, by default the served one, is better than b.
    """
    comparison = _compare(run, name, file, options)
    run.answer(comparison, show_comparison)
    if comparison["verdict"] == "a" or (check and comparison["verdict"] != "b"):
        sys.exit(Exit.CHECK_FAILED)


def _compare(run: Run, name: str, file: str | None, options: Document) -> Document:
    body = arguments.one_table(file, options)
    with progress_bar("comparing") as progress:
        return run.client.compare(name, body, progress=progress, **options)


@command(options="PromoteOptions CompareOptions", without="version a b")
@click.argument("words", nargs=-1, required=True, metavar="NAME REF [FILE]")
@_alias
@_expected
@click.option(
    "--if-better",
    is_flag=True,
    help="Go ahead only if it is better on FILE, or with none on the records. Else exit with 5.",
)
def promote(run: Run, words: tuple[str, ...], alias: str, if_better: bool, **options: Any) -> None:
    """Point an alias at a version.

    REF is a version number, another alias or `latest`. Once the alias `live` is set, a new version
    is served only when it is promoted.
    """
    name, ref = ModelRef.parse(words[0])
    ref, *files = [ref, *words[1:]] if ref is not None else words[1:] or [""]
    if not ref:
        raise click.UsageError("Name the version too: a number, an alias or latest.")
    comparing = {x: options.pop(x) for x in list(options) if x in fields_of("CompareOptions")}
    if len(files) > 1 or ((files or comparing) and not if_better):
        raise click.UsageError("One FILE, and the flags for reading it, go with --if-better.")
    if if_better:
        comparing = comparing if files else comparing | {"recorded": True}
        _promote_if_better(
            run, ModelRef(name, ref), alias, next(iter(files), None), comparing, options
        )
    else:
        run.answer(run.client.promote(name, ref, alias=alias, **options), _show_move)


def _promote_if_better(
    run: Run, model: ModelRef, alias: str, file: str | None, comparing: Document, options: Document
) -> None:
    """The move is pinned to what was compared, so a change in between stops it."""
    name, ref = model
    plan = run.client.promote(name, str(ref), alias=alias, **options | {"dry_run": True})
    number = plan["version"]
    if number == plan["previous"]:
        return run.answer(run.client.promote(name, number, alias=alias, **options), _show_move)
    comparison = _compare(run, name, file, comparing | {"a": plan["previous"], "b": number})
    if not run.as_json:
        show_comparison(comparison)
    if comparison["verdict"] != "b":
        run.answer({"comparison": comparison}, "Nothing was promoted.")
        sys.exit(Exit.CHECK_FAILED)
    reason = f"Better than version {comparison['a']} on {comparison['rows']:,} rows."
    options = {"reason": reason, "expected_position": plan["position"]} | options
    move = run.client.promote(name, number, alias=alias, **options)
    return run.answer(move | {"comparison": comparison}, _show_move)


@command(options="RollbackOptions")
@arguments.name_argument
@_alias
@_expected
def rollback(run: Run, name: str, alias: str, **options: Any) -> None:
    """Go back to the version that was served before. With --version, it is safe to repeat."""
    goal = options.get("version")

    def is_done(code: str) -> bool:
        is_conflict = code in ("alias_moved", "nothing_to_roll_back")
        return (
            is_conflict
            and goal is not None
            and run.client.model(name)["aliases"].get(alias) == goal
        )

    with unless_done(run, f"{name}@{alias} is version {goal} already.", is_done):
        run.answer(run.client.rollback(name, alias=alias, **options), _show_move)


def _show_move(move: Document) -> None:
    verb, past = ("would be", "is") if move["dry_run"] else ("is", "was")
    was = f" ({past} {move['previous']})" if move["previous"] else ""
    if move["previous"] == move["version"]:
        verb, was = "is", " already"
    say(f"{move['model']}@{move['alias']} {verb} version {move['version']}{was}.")
    show_breaking(move["breaking"], move["previous"])
    if move["dry_run"] and move["position"]:
        say(f"Nothing changed. To do just this, add --expected-position {move['position']}.", "dim")


@command(options="UnsetOptions")
@arguments.name_argument
@_alias
@_expected
def unset(run: Run, name: str, alias: str, **options: Any) -> None:
    """Remove an alias. Without `live`, the newest is served."""
    with unless_done(
        run, f"{name}@{alias} is unset already.", lambda code: code == "unknown_alias"
    ):
        run.client.unset(name, alias=alias, **options)
        serving = run.client.model(name)["serving"]
        message = f"{name}@{alias} is unset. Version {serving} is being served."
        run.answer({"model": name, "alias": alias, "serving": serving}, message)


@command(options="CanaryOptions", without="version")
@arguments.name_argument
@click.argument("ref", required=False)
@click.option("--end", is_flag=True, help="End the canary.")
def canary(run: Run, name: str, ref: str | None, end: bool, **options: Any) -> None:
    """Try a version on a share of the one-row requests.

    REF or --share starts or changes the canary. With neither, this shows how it is doing.
    """
    name, ref = ModelRef.parse(name) if ref is None else (name, ref)
    if end and (ref or options.keys() - {"reason"}):
        raise click.UsageError("--end takes only the model's name, and --reason.")
    if end:
        with unless_done(run, f"{name} has no canary to end.", lambda code: code == "no_canary"):
            run.client.end_canary(name, **options)
            run.answer({"model": name}, f"The canary of {name} has ended.")
    elif ref or options:
        run.answer(run.client.set_canary(name, ref, **options), _show_canary)
    else:
        run.answer(run.client.canary(name), _show_canary)


def _show_canary(state: Document) -> None:
    def row(role: str) -> Row:
        side = state[role]
        return {
            "": role,
            ">Version": side["version"],
            ">Share": percent(side["share"]),
            ">Rows": count(side["rows"]),
            ">Refusals": count(side["refusals"]),
            ">Labelled 1": percent(side["label_rate"]),
            "Performance": side["performance"] and side["performance"]["status"].replace("_", " "),
        }

    since = moment(state["since"])
    say(f"{state['model']}: version {state['version']} is the canary, since {since} UTC", "bold")
    table(map(row, ("served", "canary")))
    if state["comparison"]:
        say("")
        show_comparison(state["comparison"])


@command()
@arguments.name_argument
def history(run: Run, name: str) -> None:
    """List a model's changes, the oldest first."""
    run.answer(run.client.history(name), _show_history)


def _show_history(events: list[Document]) -> None:
    def row(event: Document) -> Row:
        share = f" at {percent(event['share'])}" if event["share"] else ""
        return {
            ">": event["position"],
            ">When (UTC)": moment(event["at"]),
            "Action": event["action"].replace("_", " ") + share + " (forced)" * event["forced"],
            "Alias": event["alias"],
            ">Version": event["version"],
            ">Was": event["previous"],
            ">Took over": event["began_serving"],
            "Reason": event["reason"],
        }

    table(map(row, events))
