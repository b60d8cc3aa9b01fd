"""Send it a table, get a versioned logistic-regression model, and call it from any service."""

from importlib import import_module

__version__ = "0.3.0"

_MODULES = {
    "Client": "client",
    "LogitdError": "client",
    "Model": "library",
    "fit": "library",
    "load": "library",
    "Classifier": "classifier",
}


def __getattr__(name: str) -> object:
    """Each name is loaded on first use: the server and `logitd --help` do without them."""
    if name not in _MODULES:
        raise AttributeError(f"module 'logitd' has no attribute {name!r}")
    return getattr(import_module(f"logitd.{_MODULES[name]}"), name)
