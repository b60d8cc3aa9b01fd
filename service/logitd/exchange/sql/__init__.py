"""A version as one SELECT that SQLite, DuckDB and PostgreSQL all read alike.

The query is a chain of steps. One reads each input's cell as a value, or as NULL if it is refused.
The next finds where the numbers lie among their knots. Then the effects are added up, and a NULL
passes through the sum.

A large table of values is given as rows to join, and not as a CASE: PostgreSQL's JIT compiles every
branch of an expression, which for a model with pairs took over a minute.
"""

from collections.abc import Sequence

from logitd.exchange.sql import syntax
from logitd.exchange.sql.expressions import Contributions
from logitd.exchange.sql.inputs import read_input
from logitd.model.names import kept_name
from logitd.model.version import Version

# PostgreSQL raises an error where exp() overflows or underflows.
_QUERY = """\
SELECT /* {model}, version {version} */ {kept}probability,
  CAST(probability >= {threshold} AS INTEGER) AS label
FROM (
WITH {tables}
SELECT s.*, 1 / (1 + exp(
  CASE WHEN log_odds < -700 THEN 700 WHEN log_odds > 700 THEN -700 ELSE -log_odds END
)) AS probability
FROM {last_step} AS s
) AS scored{order}
"""


def to_sql(version: Version, table: str, keep: Sequence[str] = ()) -> str:
    """`keep` names columns of the table to put before `probability` and `label`."""
    names = [feature.name for feature in version.features]
    query = syntax.Steps(syntax.table(table), taken=names)
    row, kept = query.free_name("row_number"), [query.free_name("kept") for _ in keep]
    carried = [syntax.column(name) for name in (row, *kept)]

    cells = [syntax.named(syntax.column(x), at) for x, at in zip(keep, kept, strict=True)]
    cells += [syntax.named(syntax.column(name), name) for name in names]
    query.add("cells", [syntax.named("row_number() OVER ()", row), *cells])
    values = [syntax.named(read_input(f, version, query), f.name) for f in version.features]
    query.add("inputs", [*carried, *values])

    scope = version.scope
    terms = Contributions(query).of([effect.expression(scope) for effect in version.effects])
    refusals = [f"0 * {syntax.column(name)}" for name in names]
    log_odds = syntax.total([syntax.double(version.baseline), *terms, *refusals])
    query.add("sum", [*carried, f"{log_odds} AS log_odds"])

    kept = [syntax.named(syntax.name(at), kept_name(x)) for x, at in zip(keep, kept, strict=True)]
    return _QUERY.format(
        model=version.model,
        version=version.version,
        kept="".join(f"{column}, " for column in kept),
        threshold=syntax.double(version.threshold),
        tables=",\n".join(query.tables),
        last_step=query.last,
        order=f"\nORDER BY {syntax.name(row)}" if query.has_joined else "",
    )
