"""Repeated use of a real server in one world, by every route that gives a figure."""

import io
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logit

from logitd.model.version import Version
from logitd.scoring.profiles import TypicalRow
from logitd.web.pages.findings import finding
from tests.guarantees import promises
from tests.guarantees.worlds import KINDS, NOISE, REAL
from tests.records.history import history
from tests.servers import eventually, new_name, ok
from tests.tables import as_rows

_PROBES = 100
_SIGNIFICANT = 0.05
_CLEAR_LOSS = 0.055
_GROUPED_BY = {"kind": "a level", "treat": "a treatment"}


class Trials:
    """Version 1 of the model is a fair rival to each later one, and version 2 lacks two inputs."""

    def __init__(self, server, world, seeds):
        self.server, self.world, self.seeds, self.name = server, world, seeds, new_name()
        self.ledger = promises.Ledger(world.groups)
        self.fresh = world.population(max(8000, 4 * world.rows), seeds[0])
        self._fresh_file = self._parquet(self.fresh)
        other = world.table(10**6 + seeds[0])
        self.train(other)
        self.train(other, exclude=[world.names["dose"], world.names["age"]])
        self._rival, self._poorer = self.truth(1), self.truth(2)

    def figures(self):
        """Training, predictions, /evaluate and /compare, on tables."""
        for seed in self.seeds:
            table = self.world.table(seed)
            version = self.train(table, seed)
            truth = self.truth(number := version["version"])
            self._held_out("training", version, truth)
            if version["fit"]["ci_method"]:
                self._coefficients(version)
                self._bands(version, table)
                self._predictions(number)
                self._findings(number)
            later = self.world.csv(self.world.table(2 * 10**6 + seed, for_training=False))
            self._measuring("a table", number, truth, later)
            if seed == self.seeds[0]:
                self._invariance(version, table)
        return self.ledger

    def records(self):
        """Performance, and the other routes on the records. A group is a subject, with an id."""
        for seed in self.seeds:
            number = self.train(self.world.table(seed), seed)["version"]
            truth = self.truth(number)
            self._serve(number, self.world.traffic(3 * 10**6 + seed))
            report = ok(self.server.get(self._path(number, "performance")))
            self.ledger.note("degraded", promises.FALSE_ALARM, report["status"] == "degraded")
            self._auc("AUC of /performance", report["metrics"], truth)
            self._measuring("records", number, truth, None, recorded=True)
            retrained = self.server.train(None, self.name, recorded=True, like=number)
            self._stop_recording()
            self._held_out("training on records", retrained, self.truth(retrained["version"]))
        return self.ledger

    def alarms(self):
        """Weeks in which negative outcomes come three weeks late, then a failure, then silence.

        Every other version is as if imported, with nothing that training measured.
        """
        for seed in self.seeds:
            version = self._version(self.train(self.world.table(seed), seed)["version"])
            if seed % 2:
                version = version.model_copy(update=dict.fromkeys(["metrics", "fit", "rows"]))
            kind = ", of an import" * (seed % 2)
            with history(version, days=365) as life:
                tables, statuses = [], []
                for rows in self._weeks(3 * 10**6 + seed, 8):
                    tables.append(life.predict(rows))
                    life.post(pd.concat([tables[-1].query("y == 1"), *tables[-4:-3]]))
                    statuses += [life.performance().status] if len(tables) % 2 == 0 else []
                    life.wait(7)
                for status in ("degraded", "stale"):
                    alarms = np.equal(statuses, status)
                    self.ledger.note(status + kind, promises.FALSE_ALARM, alarms)

                life.post(pd.concat(tables[-3:]))
                random, weeks = np.random.default_rng(seed), self._weeks(4 * 10**6 + seed, 4)
                life.live(rows.assign(y=random.permutation(rows.y)) for rows in weeks[:3])
                is_degraded = life.performance().status == "degraded"
                self.ledger.note("degraded" + kind, promises.ALARM, is_degraded)
                for _ in range(3):
                    life.predict(weeks[-1])
                    life.wait(7)
                self.ledger.note(
                    "stale" + kind, promises.ALARM, life.performance().status == "stale"
                )
        return self.ledger

    def drift(self):
        """A file and live rows are counted apart, so one version is sent both kinds of traffic."""
        numbers = []
        for seed in self.seeds:
            numbers.append(number := self.train(self.world.table(seed), seed)["version"])
            usual, moved = (
                self.world.traffic(3 * 10**6 + seed),
                self.world.traffic(4 * 10**6 + seed)[:500],
            )
            self._predict(number, self.world.csv(usual))
            rows = as_rows(self._inputs(moved.assign(dose=moved.dose + 1)))
            ok(self.server.post(self._path(number, "predict"), json={"rows": rows}))
        for number in numbers:
            report = eventually(lambda number=number: self._complete_drift_report(number))
            self.ledger.note("drifted", promises.FALSE_ALARM, _has_drifted(report["files"]))
            self.ledger.note("drifted", promises.ALARM, _has_drifted(report))
        return self.ledger

    def train(self, table, seed=0, **options):
        return self.server.train(
            self.world.csv(table, seed), self.name, **self.world.options | options
        )

    def truth(self, number):
        """A version's log-loss and AUC over the whole population."""
        scores, chances = self._predict(number, self._fresh_file).probability, self.fresh.chance
        losses = -chances * np.log(scores) - (1 - chances) * np.log1p(-scores)
        by_score = pd.DataFrame({"yes": chances, "no": 1 - chances}).groupby(scores).sum()
        outranked = by_score.no.cumsum() - by_score.no / 2
        auc = by_score.yes @ outranked / by_score.yes.sum() / by_score.no.sum()
        return {"log_loss": losses.mean(), "auc": auc}

    def _held_out(self, route, version, truth):
        metrics, note = version["metrics"], self.ledger.note
        note(f"log-loss of {route}", promises.FLATTERY, truth["log_loss"] - metrics["log_loss"])
        note(f"AUC of {route}", promises.FLATTERY, metrics["auc"] - truth["auc"])
        self._auc(f"AUC of {route}", metrics, truth)

    def _auc(self, figure, metrics, truth):
        self._interval(figure, truth["auc"], *(metrics[x] for x in ("auc", "auc_low", "auc_high")))

    def _interval(self, figure, *columns):
        self.ledger.intervals(figure, *columns)
        self.ledger.width(figure, None, *columns)

    def _coefficients(self, version):
        names, listed = self.world.names, {row["term"]: row for row in version["coefficients"]}
        first, *others = self.world.effect("kind", list(KINDS))
        real = {
            f"{names['kind']}={level}": x - first for level, x in zip("qr", others, strict=True)
        }
        is_straight = self.world.form in ("straight", "faint")
        for name in ("treat", "dose", "age") if is_straight else ("treat",):
            real[names[name]] = self.world.effect(name, [1])[0]
        noise = {names[name] for name in NOISE}
        null = {term: 0 for term in listed if term.partition("=")[0] in noise}
        rows = {
            term: [truth, *(listed[term][x] for x in ("estimate", "ci_low", "ci_high"))]
            for term, truth in (real | null).items()
            if term in listed and listed[term]["ci_low"] is not None
        }
        self.ledger.intervals("coefficient", *np.array(list(rows.values())).T)
        if treatment := rows.get(names["treat"]):
            self.ledger.intervals("coefficient of a whole group's treatment", *treatment)
        for term in real.keys() & rows.keys():
            if self.world.is_clear(term[2:]):
                self.ledger.width("coefficient", term, *rows[term])

        effects = {effect["name"]: effect["p_value"] for effect in version["effects"]}
        for figure, p_values in (
            ("p-value of a term", [listed[term]["p_value"] for term in null]),
            ("p-value of an effect", [effects[name] for name in noise]),
        ):
            given = [p < _SIGNIFICANT for p in p_values if p is not None]
            self.ledger.note(figure, promises.FALSE_FINDING, given)
        if (p_value := effects[names["dose"]]) is not None and self.world.is_clear("dose"):
            self.ledger.note("p-value of an effect", promises.FINDS, p_value < _SIGNIFICANT)

    def _bands(self, version, table):
        """Each point is against the average training row."""
        effects, rows = {effect["name"]: effect for effect in version["effects"]}, []
        for name in (*REAL, *NOISE):
            effect = effects[self.world.names[name]]
            points, by_row = effect["points"], self.world.effect(name, table[name])
            average = np.average(by_row, weights=table.get("w"))
            if effect["kind"] == "steps":  # an interval's truth is its rows' average
                intervals = np.searchsorted(effect["cuts"], table[name], "right")
                truths = np.bincount(intervals, by_row) / np.bincount(intervals) - average
            else:
                truths = self.world.effect(name, [point["at"][0] for point in points]) - average
            given = [[point[x] for point in points] for x in ("log_odds", "low", "high")]
            rows.append([truths, *given])
            if self.world.is_clear(name):
                self.ledger.width("band", name, *rows[-1])
        for name, columns in zip((*REAL, *NOISE), rows, strict=True):
            if not (self.world.form == "mild" and name == "age"):
                self.ledger.intervals("band", *columns)

    def _predictions(self, number):
        probes = self.fresh[:_PROBES]
        answer = self._predict(number, self.world.csv(probes), interval=True)
        ends = answer[["probability", "probability_low", "probability_high"]].to_numpy().T
        self._interval("prediction", logit(probes.chance.to_numpy()), *logit(ends))

    def _findings(self, number):
        export = ok(self.server.get(self._path(number, "export")))["document"]
        profiles = TypicalRow(Version.model_validate(export)).profiles()
        found = {one.name: finding(one) for one in profiles}
        is_claimed = {
            name: not found[self.world.names[name]].could_be_chance for name in ("dose", *NOISE)
        }
        figure = '"could be chance"'
        self.ledger.note(figure, promises.FALSE_FINDING, [is_claimed[name] for name in NOISE])
        if self.world.is_clear("dose"):
            self.ledger.note(figure, promises.FINDS, is_claimed["dose"])

    def _measuring(self, source, number, truth, table, **options):
        by = [self.world.names[name] for name in _GROUPED_BY]
        query = options | {"by": by, "threshold": self.fresh.chance.mean()}
        evaluation = ok(self.server.post(self._path(number, "evaluate"), table, params=query))
        self._auc(f"AUC of /evaluate on {source}", evaluation["metrics"], truth)
        self._label_rates(source, number, evaluation["groups"], query["threshold"])

        def compare(rival):
            query = options | {"a": rival, "b": number}
            return ok(self.server.post(f"/models/{self.name}/compare", table, params=query))

        close, figure = compare(1), f"/compare on {source}"
        for metric in ("log_loss", "auc"):
            ends = (close[metric][x] for x in ("difference", "low", "high"))
            self._interval(f"{metric} of {figure}", truth[metric] - self._rival[metric], *ends)
        worse = "a" if truth["log_loss"] < self._rival["log_loss"] else "b"
        self.ledger.note(f"verdict of {figure}", promises.FALSE_FINDING, close["verdict"] == worse)
        is_ample = self.world.rows > 1000 and self.world.dependence != "few groups"
        if is_ample and self._poorer["log_loss"] - truth["log_loss"] > _CLEAR_LOSS:
            self.ledger.note(f"verdict of {figure}", promises.FINDS, compare(2)["verdict"] == "b")

    def _label_rates(self, source, number, groups, threshold):
        crowd, file = self._crowd
        labels = self._predict(number, file, threshold=threshold).label
        for name, title in _GROUPED_BY.items():
            truths = labels.groupby(crowd[name].astype(str)).mean()
            ends = ("label_rate", "label_rate_low", "label_rate_high")
            rows = [
                [truths[group["value"]], *map(group.get, ends)]
                for group in groups
                if group["column"] == self.world.names[name]
            ]
            self._interval(f"label rate of {title} on {source}", *np.transpose(rows))

    @cached_property
    def _crowd(self):
        """So many rows that a label rate among them is the truth, beside that of one table."""
        rows = 12 * self.world.rows * (4 if self.world.weighting == "trials" else 1)
        crowd = self.world.population(rows, self.seeds[0] + 1)
        return crowd, self._parquet(crowd)

    def _invariance(self, version, table):
        again, probes = self.train(table, seed=10**6), self.fresh[:_PROBES]
        options = {"interval": bool(version["fit"]["ci_method"])}
        number, rows = version["version"], as_rows(self._inputs(probes))
        expected = self._predict(number, self.world.csv(probes), **options).filter(like="probab")

        def as_json(**body):
            return ok(self.server.post(self._path(number, "predict"), json=body, params=options))

        for way, answer in {
            "order of columns": self._predict(again["version"], self.world.csv(probes), **options),
            "format": self._predict(number, self._parquet(probes), **options),
            "protocol": pd.DataFrame(as_json(rows=rows)["predictions"]),
            "company": pd.DataFrame([as_json(features=row) for row in rows[:5]]),
        }.items():
            gaps = answer[expected.columns] - expected[: len(answer)]
            self.ledger.note(
                f"prediction in another {way}", promises.SAME, gaps.abs().max(axis=None)
            )
        gaps = [again["metrics"][x] - version["metrics"][x] for x in ("log_loss", "auc", "auc_low")]
        self.ledger.note("metric in another order of columns", promises.SAME, np.abs(gaps).max())

    def _serve(self, number, traffic):
        """A subject comes once in a round, so that the outcome is of its newest prediction."""
        ok(self.server.put(f"/models/{self.name}/recording"))
        for _, rows in traffic.groupby(traffic.groupby("id").cumcount().clip(upper=4)):
            rows = rows.drop_duplicates("id")
            self._predict(number, self.world.csv(rows), id_column="id")
            outcomes = rows[["id", "y"]].to_csv(index=False)
            ok(self.server.post(f"/models/{self.name}/outcomes", outcomes))

    def _weeks(self, seed, count):
        """A row's id is its subject's, and a subject comes at most once in a week."""
        traffic = self.world.traffic(seed).rename(columns=self.world.names).drop(columns="chance")
        weeks = np.array_split(np.arange(len(traffic)), count)
        return [traffic.iloc[rows].drop_duplicates("id").astype({"id": str}) for rows in weeks]

    def _version(self, number):
        return Version.model_validate(ok(self.server.get(self._path(number, "export")))["document"])

    def _stop_recording(self):
        assert self.server.delete(f"/models/{self.name}/recording").ok

    def _complete_drift_report(self, number):
        report = ok(self.server.get(self._path(number, "drift")))
        return report if report["rows"] and report["files"]["rows"] else None

    def _predict(self, number, file, **options):
        path, headers = self._path(number, "predict"), {"Accept": "text/csv"}
        answer = self.server.post(path, file, params=options, headers=headers)
        assert answer.ok, answer.text
        return pd.read_csv(io.BytesIO(answer.content))

    def _inputs(self, frame):
        return frame[frame.columns.intersection(self.world.names)].rename(columns=self.world.names)

    def _parquet(self, frame):
        return self._inputs(frame).to_parquet(index=False)

    def _path(self, number, route):
        return f"/models/{self.name}/versions/{number}/{route}"


def _has_drifted(traffic):
    return any(part["status"] == "drifted" for part in [traffic["score"], *traffic["features"]])
