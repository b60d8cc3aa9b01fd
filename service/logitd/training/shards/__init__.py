"""A table in pieces: in memory, on disk, or on a Dask cluster."""
