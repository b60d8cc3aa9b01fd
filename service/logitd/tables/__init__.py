"""Bytes to a typed table, and back. One reader serves training, evaluation and prediction."""
