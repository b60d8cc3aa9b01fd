"""Inputs: what a cell means. An input knows nothing of coefficients."""

from typing import Annotated

from pydantic import Field

from logitd.model.inputs.base import MISSING_LABEL, Input, Reading, Rules
from logitd.model.inputs.category import OTHER, CategoryInput
from logitd.model.inputs.date import DateInput
from logitd.model.inputs.number import Histogram, NumberInput
from logitd.model.inputs.text import TextInput

AnyInput = Annotated[
    NumberInput | CategoryInput | DateInput | TextInput, Field(discriminator="type")
]

__all__ = [
    "MISSING_LABEL",
    "OTHER",
    "AnyInput",
    "CategoryInput",
    "DateInput",
    "Histogram",
    "Input",
    "NumberInput",
    "Reading",
    "Rules",
    "TextInput",
]
