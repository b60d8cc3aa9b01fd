"""Other servers' protocols."""

from flask import Blueprint

blueprint = Blueprint("protocols", __name__)
