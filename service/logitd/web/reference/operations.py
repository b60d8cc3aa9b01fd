"""What each route takes and gives, by endpoint. Its paths and its token come from the route."""

from functools import partial

from logitd.exchange.description import Description
from logitd.jobs.queue import Job
from logitd.model.evaluation import Comparison, Evaluation
from logitd.monitoring.records.answers import (
    Performance,
    PostedOutcomes,
    RecordingState,
    RecordsOfId,
)
from logitd.monitoring.stability import DriftReport
from logitd.options import (
    CompareOptions,
    EvaluateOptions,
    ExportOptions,
    ImportOptions,
    OutcomeOptions,
    Page,
    PerformanceOptions,
    PredictOptions,
    PromoteOptions,
    RecordingOptions,
    RecordsOptions,
    RollbackOptions,
    TrainOptions,
    UnsetOptions,
    Window,
)
from logitd.registry.aliases import Move
from logitd.registry.answers import VersionAnswer
from logitd.registry.listings import History, ModelDetail, ModelList
from logitd.serving.protocols import infer, invocations
from logitd.web import protocols
from logitd.web.reference import examples, shapes
from logitd.web.reference.entry import BYTES, JSON, Bodies, Operation
from logitd.web.routes.training import JobList

SCRATCH = "scratch"
_TEXT, _FILE = {"type": "string"}, {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
_TABLE: Bodies = {"multipart/form-data": _FORM, "text/csv": _TEXT, BYTES: _FILE}
_FORMATS = "A file is CSV, TSV, JSON Lines, Parquet or a workbook, plain or gzipped."


def _gives(answer: object) -> dict[int, Bodies]:
    return {200: {JSON: answer}}


_predicting, _training, _models, _aliases, _exchange, _server = (
    partial(Operation, tag)
    for tag in ("Predicting", "Training", "Models", "Aliases", "Export and import", "Server")
)
_records = partial(Operation, "Records and outcomes", model=SCRATCH)
_v2 = partial(Operation, "Open Inference Protocol", errors={JSON: protocols.InferError})
_mlflow = partial(Operation, "MLflow", errors={JSON: protocols.InvocationError})

OPERATIONS = {
    "predictions.predict": _predicting(
        "Score one row, many rows or a file",
        {200: {JSON: shapes.OneAnswer | shapes.ManyAnswers, "text/csv": _TEXT}},
        PredictOptions,
        {JSON: shapes.OneRow | shapes.ManyRows | list[shapes.Row]} | _TABLE,
        {"features": examples.PERSON},
        notes=f"{_FORMATS} Its answer is CSV, unless `Accept` asks for JSON.",
    ),
    "reference.read_schema": _predicting(
        "The JSON Schema of a row, with an example", _gives(shapes.JsonObject)
    ),
    "training.train": _training(
        "Fit and store the next version",
        {201: {JSON: VersionAnswer}, 202: {JSON: Job}},
        TrainOptions,
        {JSON: shapes.TrainingRows | list[shapes.Row]} | _TABLE,
        {"target": "sex", "rows": examples.PEOPLE},
        headers={"Prefer": "`respond-async` gives 202 and a job, without waiting for the fit."},
        notes=_FORMATS,
        model=SCRATCH,
    ),
    "predictions.evaluate": _training(
        "Measure a version on a labelled table",
        _gives(Evaluation),
        EvaluateOptions,
        {JSON: shapes.LabelledRows | list[shapes.Row]} | _TABLE,
        {"rows": examples.PEOPLE},
        notes=_FORMATS,
    ),
    "predictions.compare": _training(
        "Score two versions on the same rows",
        _gives(Comparison),
        CompareOptions,
        {JSON: shapes.ComparedRows | list[shapes.Row]} | _TABLE,
        {"rows": examples.PEOPLE},
        notes=_FORMATS,
    ),
    "training.list_jobs": _training("List trainings", _gives(JobList), Page),
    "training.read_job": _training("A training's state, progress and result", _gives(Job)),
    "training.cancel_job": _training("Cancel a training", _gives(Job)),
    "models.list_models": _models("List models", _gives(ModelList), Page),
    "models.read_model": _models("A model's versions and aliases", _gives(ModelDetail), Page),
    "releases.read_version": _models(
        "Inputs, coefficients, metrics and notes", _gives(VersionAnswer)
    ),
    "models.drift": _models("Recent inputs against training", _gives(DriftReport), Window),
    "models.delete": _models(
        "Delete a model, with all of its versions and records",
        {204: {}},
        notes="This cannot be undone. It is a 409 while an alias points at what would be deleted.",
        model=SCRATCH,
        summary_with_ref="Delete one version",
    ),
    "releases.promote": _aliases(
        "Point an alias at a version",
        _gives(Move),
        PromoteOptions,
        {JSON: PromoteOptions},
        {"version": 1, "dry_run": True},
    ),
    "releases.roll_back": _aliases(
        "Move an alias back",
        _gives(Move),
        RollbackOptions,
        {JSON: RollbackOptions},
        {"dry_run": True},
    ),
    "releases.unset": _aliases("Unset an alias", {204: {}}, UnsetOptions, model=SCRATCH),
    "releases.history": _aliases("What changed, and when", _gives(History), Page),
    "records.start_recording": _records(
        "Start keeping a model's predictions",
        _gives(RecordingState),
        RecordingOptions,
        {JSON: RecordingOptions},
        {"days": 90},
    ),
    "records.read_recording": _records(
        "Whether they are kept, and how many", _gives(RecordingState)
    ),
    "records.stop_recording": _records("Stop recording, and erase every record", {204: {}}),
    "records.export_records": _records(
        "The records, with their outcomes, as a file",
        {200: {"text/csv": _TEXT, "application/vnd.apache.parquet": _FILE}},
        RecordsOptions,
    ),
    "records.read_records": _records("What was answered under an id", _gives(RecordsOfId)),
    "records.erase_records": _records("Erase the records of an id", {204: {}}),
    "records.post_outcomes": _records(
        "Join real outcomes to recorded predictions",
        _gives(PostedOutcomes),
        OutcomeOptions,
        {JSON: shapes.Outcomes | list[shapes.Row]} | _TABLE,
        {"rows": [{"id": "order-17", "outcome": "male"}]},
        notes=f"An outcome that is sent again corrects the first. {_FORMATS}",
    ),
    "records.performance": _records(
        "Measure a version on real outcomes", _gives(Performance), PerformanceOptions
    ),
    "exchange.export": _exchange(
        "Take a version out",
        {200: {JSON: shapes.Export, "text/plain": _TEXT, BYTES: _FILE}},
        ExportOptions,
    ),
    "exchange.import_model": _exchange(
        "Bring in an export, or a model fitted elsewhere",
        {201: {JSON: VersionAnswer}},
        ImportOptions,
        body={JSON: Description | shapes.Export},
        example=examples.DESCRIPTION,
        model=SCRATCH,
    ),
    "protocols.v2.infer": _v2(
        "Score tensors",
        {200: {JSON: infer.InferResponse, BYTES: _FILE}},
        infer.InferParameters,
        {JSON: infer.InferRequest, BYTES: _FILE},
        examples.TENSORS,
        headers={"Inference-Header-Content-Length": "The length of the JSON before binary data."},
    ),
    "protocols.v2.model_metadata": _v2("A version's tensors", _gives(protocols.ModelMetadata)),
    "protocols.v2.model_ready": _v2(
        "Whether a version can be served", _gives(protocols.ModelReady)
    ),
    "protocols.v2.server_metadata": _v2(
        "The server's name and version", _gives(protocols.ServerMetadata)
    ),
    "protocols.v2.server_live": _v2("Whether the server runs", _gives(protocols.Health)),
    "protocols.v2.server_ready": _v2("Whether it can read the registry", _gives(protocols.Health)),
    "protocols.mlflow.invoke": _mlflow(
        "Score a data frame",
        _gives(invocations.InvocationAnswer),
        invocations.InvocationParams,
        {JSON: invocations.Invocation, "text/csv": _TEXT},
        {"dataframe_records": [examples.PERSON]},
    ),
    "protocols.mlflow.ping": _mlflow("Whether a version can be served", _gives(shapes.Status)),
    "protocols.mlflow.health": _mlflow("The same as ping", _gives(shapes.Status)),
    "operations.alive": _server("Whether the server runs", _gives(shapes.Status)),
    "operations.ready": _server("Whether it can read the registry", _gives(shapes.Status)),
    "operations.metrics": _server("Prometheus metrics", {200: {"text/plain": _TEXT}}),
    "reference.openapi": _server("This document", _gives(shapes.JsonObject)),
    "reference.docs": _server(
        "A viewer for this document", {200: {"text/html": _TEXT}}, errors={"text/html": _TEXT}
    ),
    "reference.docs_file": _server(
        "A file of the viewer", {200: {"text/javascript": _TEXT, "text/css": _TEXT}}
    ),
}
