"""The layers that the default pipeline needs and Keras lacks.

Saved models depend on the registered layers' names, config keys and order of weights, and on what
`call` computes. Change none of these: add a layer with a new name instead.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

type Shape = tuple[int | None, ...]

# Multiplying a gate's weight by this factor multiplies its effective learning rate by it too.
_GATE_LEARNING_RATE_FACTOR = 8
# Primes, so that the offset visits every value. float32 is precise enough up to this period.
_DROPOUT_STRIDE, _DROPOUT_PERIOD = 997, 8191


@keras.saving.register_keras_serializable(package="dense_nets", name="PiecewiseLinear")
class PiecewiseLinear(keras.Layer):
    """Piecewise-linear encoding: replace each of `columns` with one feature for each of its bins.

    A feature rises from -1 to 1 across its bin and is constant elsewhere, so a weighted sum of them
    can change slope at each bin edge. `adapt` sets the bins; training does not change them.

    Parameters
    ----------
    columns : sequence of int
        The indices of the input columns to encode.
    pieces : int
        The number of bins for each column.
    **kwargs
        Arguments of `keras.Layer`, such as `name`.

    Examples
    --------
    >>> encoding = PiecewiseLinear(columns=[0], pieces=2)
    >>> encoding.adapt([[0.0], [1.0], [5.0]])
    >>> encoding(np.array([[3.0]])).numpy().tolist()
    [[1.0, 0.0]]
    """

    def __init__(self, columns: Sequence[int], pieces: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.columns, self.pieces = [int(column) for column in columns], int(pieces)
        shape = len(self.columns), self.pieces
        self.middles = self.add_weight(shape, "zeros", trainable=False, name="middles")
        self.slopes = self.add_weight(shape, "ones", trainable=False, name="slopes")

    def adapt(self, X: ArrayLike) -> None:
        """Set the bin edges to the quantiles of each column's distinct values in `X`."""
        quantiles = np.linspace(0, 1, self.pieces + 1)
        columns = np.asarray(X)[:, self.columns].T
        self.set_edges(np.array([np.quantile(np.unique(column), quantiles) for column in columns]))

    def set_edges(self, edges: np.ndarray) -> None:
        """Set the bin edges, from an array of shape (columns, pieces + 1)."""
        self.middles.assign((edges[:, :-1] + edges[:, 1:]) / 2)
        self.slopes.assign(2 / np.maximum(np.diff(edges), 1e-6))

    def call(self, inputs: Any) -> Any:
        values = ops.take(inputs, self.columns, axis=1)[:, :, None]
        encoded = ops.clip((values - self.middles) * self.slopes, -1, 1)
        return ops.reshape(encoded, (-1, len(self.columns) * self.pieces))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], len(self.columns) * self.pieces

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"columns": self.columns, "pieces": self.pieces}


@keras.saving.register_keras_serializable(package="dense_nets", name="GatedDense")
class GatedDense(keras.Layer):
    """A linear Dense layer for each member of an ensemble, with a gate on each group of inputs.

    A gate multiplies its whole group, so one learned weight can amplify or suppress a feature.
    The layer maps (rows, inputs) to (rows, members, units).

    Parameters
    ----------
    groups : sequence of int
        The group index of each input.
    members : int
        The size of the ensemble.
    units : int
        The number of outputs of each member.
    spread : float
        The standard deviation of the initial kernel.
    l1 : float
        The strength of the L1 penalty on the kernel.
    seed : int, optional
        The seed of the kernel's initializer. It is not part of the config.
    **kwargs
        Arguments of `keras.Layer`, such as `name`.

    Examples
    --------
    >>> layer = GatedDense(groups=[0, 1, 1], members=5, units=8, spread=0.1, l1=0.0, seed=0)
    >>> tuple(layer(np.ones((2, 3))).shape)
    (2, 5, 8)
    """

    def __init__(
        self,
        groups: Sequence[int],
        members: int,
        units: int,
        spread: float,
        l1: float,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.groups = [int(group) for group in groups]
        self.members, self.units, self.spread, self.l1 = members, units, float(spread), float(l1)
        self.kernel = self.add_weight(
            (len(groups), members, units),
            keras.initializers.RandomNormal(stddev=self.spread, seed=seed),
            # `L1` keeps its strength in a tensor, which stops fits from sharing a compiled loop.
            regularizer=keras.regularizers.L1L2(l1=self.l1),
            name="kernel",
        )
        self.bias = self.add_weight((members, units), "zeros", name="bias")
        self.gates = self.add_weight((max(groups) + 1, members, 1), "zeros", name="gates")

    def call(self, inputs: Any) -> Any:
        # Gating the kernel, not the inputs, leaves one matrix product for all the members.
        gates = ops.take(1 + _GATE_LEARNING_RATE_FACTOR * self.gates, self.groups, axis=0)
        return ops.einsum("bi,imo->bmo", inputs, gates * self.kernel) + self.bias

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.members, self.units

    def get_config(self) -> dict[str, Any]:
        keys = ("groups", "members", "units", "spread", "l1")
        return super().get_config() | {key: getattr(self, key) for key in keys}


class WeylDropout(keras.Layer):
    """Dropout whose mask is a Weyl sequence: the fractional part of row index times frequency.

    Under XLA on a CPU, drawing a random mask takes longer than the rest of a small network's
    step. Rows are shuffled anyway, so a deterministic mask regularises as well. The rate is a
    variable, so models that differ in it share a compiled loop. No saved model holds this layer.

    Parameters
    ----------
    **kwargs
        Arguments of `keras.Layer`, such as `name`.

    Examples
    --------
    >>> dropout = WeylDropout()
    >>> dropout.build((None, 2))
    >>> dropout.configure(rate=0.5, frequencies=[0.25, 0.5])
    >>> dropout(np.ones((4, 2)), training=True).numpy().T.tolist()
    [[0.0, 0.0, 2.0, 2.0], [0.0, 2.0, 0.0, 2.0]]
    """

    def build(self, input_shape: Shape) -> None:
        self.rate = self.add_weight((), "zeros", trainable=False, name="rate")
        self.offset = self.add_weight((), "zeros", trainable=False, name="offset")
        self.frequencies = self.add_weight(input_shape[1:], "zeros", trainable=False)

    def configure(self, rate: float, frequencies: ArrayLike) -> None:
        """Set the rate, and each input's frequency. Equal frequencies are dropped together."""
        self.rate.assign(rate)
        self.frequencies.assign(frequencies)

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not training:
            return inputs
        indices = ops.cast(ops.arange(ops.shape(inputs)[0]), inputs.dtype) + self.offset
        self.offset.assign((self.offset + _DROPOUT_STRIDE) % _DROPOUT_PERIOD)
        phases = ops.reshape(indices, (-1,) + (1,) * self.frequencies.ndim) * self.frequencies
        return inputs * ops.where(phases - ops.floor(phases) < self.rate, 0.0, 1 / (1 - self.rate))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


class FixedScaling(keras.Layer):
    """Multiply each input by a non-trainable weight. No saved model holds this layer.

    Unlike `keras.layers.Rescaling`, models that differ in the factors share a compiled loop.

    Parameters
    ----------
    **kwargs
        Arguments of `keras.Layer`, such as `name`.

    Examples
    --------
    >>> FixedScaling()(np.array([[2.0, 3.0]])).numpy().tolist()
    [[2.0, 3.0]]
    """

    def build(self, input_shape: Shape) -> None:
        self.scales = self.add_weight(input_shape[1:], "ones", trainable=False, name="scales")

    def call(self, inputs: Any) -> Any:
        return inputs * self.scales

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
