"""The API. Each route describes itself for OpenAPI, parses, makes one call and serialises."""
