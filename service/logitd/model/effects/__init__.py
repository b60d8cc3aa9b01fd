"""Effects: how one or two inputs become log-odds. Each kind is one class."""

from typing import Annotated, get_args

from pydantic import Field

from logitd.model.effects.base import Effect, Point, Sample, Scope, Terms
from logitd.model.effects.levels import Calendar, IsMissing, PerLevel
from logitd.model.effects.lines import Line, Log, Offset, Product
from logitd.model.effects.splines import Curve, Pair
from logitd.model.effects.steps import Steps
from logitd.model.effects.words import Words

_Kind = (
    Offset | Log | Line | PerLevel | Calendar | Words | IsMissing | Curve | Steps | Pair | Product
)
AnyEffect = Annotated[_Kind, Field(discriminator="kind")]
KINDS: tuple[type[Effect], ...] = get_args(_Kind)
"""In the order in which they are offered each input."""

__all__ = ["KINDS", "AnyEffect", "Effect", "Point", "Sample", "Scope", "Terms"]
