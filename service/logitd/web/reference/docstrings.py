"""The docstrings under a model's fields.

pydantic's `use_attribute_docstrings` reads them at import, which is a sixth of a server's start.
"""

import ast
import inspect
from itertools import pairwise

from pydantic import BaseModel


def field_docstrings(model: type[BaseModel]) -> dict[str, str]:
    found = {}
    for base in reversed(model.__mro__):
        if base.__module__.startswith("logitd.") and base.__name__.isidentifier():
            (definition,) = ast.parse(inspect.getsource(base)).body
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
    return found
