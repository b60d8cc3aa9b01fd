"""From a table to the inputs of a model, and the rows to fit it on."""
