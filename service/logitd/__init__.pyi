from logitd.client import Client as Client
from logitd.client import LogitdError as LogitdError

__version__: str
