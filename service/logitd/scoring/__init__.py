"""A fitted model as a value: its inputs, validation, probability and explanation."""
