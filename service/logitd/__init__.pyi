from logitd.classifier import Classifier as Classifier
from logitd.client import Client as Client
from logitd.client import LogitdError as LogitdError
from logitd.library import Model as Model
from logitd.library import fit as fit
from logitd.library import load as load

__version__: str
