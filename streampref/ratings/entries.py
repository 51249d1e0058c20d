"""The cheapest way from Python into the two one-by-one kernels.

Handing numba the model's thirty arrays takes longer than a prediction. So they are handed over once, and
numba's own description of them is kept in a buffer, from which each call picks it up.
"""

from typing import Any, ClassVar

import numba
import numpy as np
from numba import extending

from streampref.core.compiled import bind, kernel
from streampref.ratings.learn import learn_one
from streampref.ratings.model import Model
from streampref.ratings.predict import predict_one

_intrinsic: Any = extending.intrinsic
_BUFFER_WORDS = 1024


class Entries:
    """Holds `model`, so that the addresses in `buffer` stay valid. A kernel compiles at its first call."""

    kind: ClassVar[Any] = None
    """numba's type for every `Model`."""

    def __init__(self, model: Model) -> None:
        self.model, self.buffer = model, np.zeros(_BUFFER_WORDS, np.int64)
        if Entries.kind is None:
            Entries.kind = numba.typeof(model)
        _keep(self.buffer, model)

    def learn(self, *arguments: Any) -> tuple[float, float]:
        """Takes `buffer`, then the arguments of `learn_one`."""
        self.learn = bind(_learn, *arguments)  # type: ignore[method-assign]
        return self.learn(*arguments)

    def predict(self, *arguments: Any) -> float:
        """Takes `buffer`, then the arguments of `predict_one`."""
        self.predict = bind(_predict, *arguments)  # type: ignore[method-assign]
        return self.predict(*arguments)


def _place(context: Any, builder: Any, array_kind: Any, array: Any) -> Any:
    data = context.make_array(array_kind)(context, builder, array).data
    return builder.bitcast(data, context.get_value_type(Entries.kind).as_pointer())


@_intrinsic
def _write(_: Any, buffer: Any, model: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        assert context.get_abi_sizeof(arguments[1].type) <= 8 * _BUFFER_WORDS
        builder.store(arguments[1], _place(context, builder, buffer, arguments[0]))

    return (numba.void(buffer, model), generate) if model == Entries.kind else None


@_intrinsic
def _read(_: Any, buffer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_place(context, builder, buffer, arguments[0]))

    return Entries.kind(buffer), generate


@kernel
def _keep(buffer: np.ndarray, model: Model) -> None:
    _write(buffer, model)


@kernel
def _learn(buffer: np.ndarray, user: int, item: int, rating: float, weight: float) -> tuple[float, float]:
    return learn_one(_read(buffer), user, item, rating, weight)


@kernel
def _predict(buffer: np.ndarray, user: int, item: int) -> float:
    return predict_one(_read(buffer), user, item)
