"""Send it a table, get a versioned logistic-regression model, and call it from any service."""

from importlib import import_module

__version__ = "0.3.0.dev0"


def __getattr__(name: str) -> object:
    """The client is loaded on first use: the server and `logitd --help` do without it."""
    if name not in ("Client", "LogitdError"):
        raise AttributeError(f"module 'logitd' has no attribute {name!r}")
    return getattr(import_module("logitd.client"), name)
