"""A text with a coefficient for each word of its vocabulary."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np

from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Expression, WordSum
from logitd.model.inputs import AnyInput, TextInput
from logitd.model.inputs.text import Bag
from logitd.options import TrainOptions

_WORDS_DRAWN = 20
_WORDS_EXPLAINED = 10


class Words(Effect):
    kind: Literal["words"] = "words"
    """A value for each word. The points are the words that move a usual text most, each way."""

    @classmethod
    def plan(cls, feature: AnyInput, options: TrainOptions) -> Iterator[Self]:
        if isinstance(feature, TextInput) and feature.words:
            yield cls(name=feature.name, inputs=[feature.name])

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        return Terms(None, [f"{self.name}={word}" for word in self._words(scope)])

    def shape(self, scope: Scope) -> tuple[int, ...]:
        return (len(self._words(scope)) + 1,)

    def expression(self, scope: Scope) -> Expression:
        return WordSum(self.inputs[0], np.array(self.values))

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        """Each word has the amount that it would have once in a text of the usual length.

        A word is in the share exp(1 - idf) of the texts, which gives that length.
        """
        feature = scope.input(self.inputs[0], TextInput)
        idf = np.array(feature.idf)
        amounts = idf / np.sqrt(np.exp(1 - idf) @ idf**2 + idf**2)
        moves = amounts * self.values[:-1]
        order = np.argsort(-moves, kind="stable")
        codes = [*order[:_WORDS_DRAWN].tolist(), *order[-_WORDS_DRAWN:].tolist()]
        return [
            {
                feature.shown_words[code]: Bag([code], [amounts[code]])
                for code in codes
                if moves[code]
            }
        ]

    def breakdown(self, scope: Scope, value: Bag) -> dict[str, float]:
        words = self._words(scope)
        parts = [
            (words[code], amount * self.values[code])
            for code, amount in zip(value.codes, value.amounts, strict=True)
            if self.values[code]
        ]
        return dict(sorted(parts, key=lambda part: -abs(part[1]))[:_WORDS_EXPLAINED])

    def _words(self, scope: Scope) -> list[str]:
        return scope.input(self.inputs[0], TextInput).shown_words
