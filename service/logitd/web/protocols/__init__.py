"""Other servers' protocols, each a translation onto the one scoring path."""

from flask import Blueprint

from logitd.web.protocols import mlflow, v2

blueprint = Blueprint("protocols", __name__)
blueprint.register_blueprint(v2.blueprint)
blueprint.register_blueprint(mlflow.blueprint)
