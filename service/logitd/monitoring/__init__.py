"""Logs, metrics and drift. Failing to record something never fails a prediction."""
