"""Send it a table, get a versioned logistic-regression model, and call it from any service."""

__version__ = "0.1.0"
