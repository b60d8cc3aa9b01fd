"""A version as one SELECT that SQLite, DuckDB and PostgreSQL all read alike.

The innermost query reads each input's cell as a value, or as NULL if it is refused. The next adds
up the effects, and a NULL passes through the sum.
"""

from collections.abc import Sequence

from logitd.exchange.sql import syntax
from logitd.exchange.sql.expressions import to_text
from logitd.exchange.sql.inputs import read_input
from logitd.model.names import kept_name
from logitd.model.version import Version

# PostgreSQL raises an error where exp() overflows or underflows. Each LIMIT is there so that a
# column is worked out once, and not copied to each place that names it.
_QUERY = """\
SELECT /* {model}, version {version} */ {kept_out}probability,
  CAST(probability >= {threshold} AS INTEGER) AS label
FROM (
  SELECT {kept}1 / (1 + exp(
    CASE WHEN log_odds < -700 THEN 700 WHEN log_odds > 700 THEN -700 ELSE -log_odds END
  )) AS probability
  FROM (
    SELECT {kept}{log_odds} AS log_odds
    FROM (
      SELECT {kept_in}{values}
      FROM {table} AS t
      LIMIT 9223372036854775807 OFFSET 0
    ) AS inputs
    LIMIT 9223372036854775807 OFFSET 0
  ) AS summed
) AS scored
"""


def to_sql(version: Version, table: str, keep: Sequence[str] = ()) -> str:
    """`keep` names columns of the table to put before `probability` and `label`."""
    aliases = {feature.name: f"x{place}" for place, feature in enumerate(version.features, 1)}
    values = [f"{read_input(f, version)} AS {aliases[f.name]}" for f in version.features]
    scope = version.scope
    contributions = [to_text(effect.expression(scope), aliases) for effect in version.effects]
    refusals = [f"0 * {alias}" for alias in aliases.values()]
    kept = {f"kept_{place}": name for place, name in enumerate(keep, 1)}
    return _QUERY.format(
        model=version.model,
        version=version.version,
        threshold=syntax.double(version.threshold),
        log_odds=syntax.total([syntax.double(version.baseline), *contributions, *refusals]),
        values=",\n        ".join(values),
        table=syntax.table(table),
        kept_in="".join(f"{syntax.column(name)} AS {alias}, " for alias, name in kept.items()),
        kept="".join(f"{alias}, " for alias in kept),
        kept_out="".join(f"{at} AS {syntax.name(kept_name(name))}, " for at, name in kept.items()),
    )
