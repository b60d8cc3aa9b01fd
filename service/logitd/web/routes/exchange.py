"""Taking a model out, and bringing one in."""

from flask import Blueprint

blueprint = Blueprint("exchange", __name__)
