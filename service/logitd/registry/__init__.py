"""The directory on disk: versions, aliases, history, and the cache of loaded models."""
