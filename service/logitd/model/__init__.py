"""A model, defined once: its inputs, its effects, and the document that stores them."""
