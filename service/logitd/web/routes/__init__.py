"""The API. `logitd.web.routing` says how a route is declared."""
