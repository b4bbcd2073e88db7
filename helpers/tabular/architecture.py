"""Build the ensemble: several small networks inside one Keras model, so that a fit compiles once.

docs/recipe.md gives the reason for each part.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers

from ..layers import FixedScaling, GatedDense, PiecewiseLinear, WeylDropout

_MAX_BIN_COUNT = 32
_MAX_TOTAL_BIN_COUNT = 512
_PREDICT_BATCH_SIZE = 1024
_ROW_ALIGNMENT = 64
# XLA predicts over twice as fast, which repays its compilation from about this many rows.
_MIN_COMPILED_ROW_COUNT = 10_000
# Frequencies near 0 or 1 would drop one input from many consecutive rows.
_DROPOUT_FREQUENCY_RANGE = 0.05, 0.45


class EnsembleConfig(NamedTuple):
    """The sizes that all runs of one fit share. `choose_config` derives them from the row count."""

    width: int
    depth: int
    ensemble_size: int
    learning_rate: float
    batch_size: int
    epochs: int
    snapshot_count: int
    padded_row_count: int  # rounded up to whole batches


class Regularization(NamedTuple):
    """The hyperparameters that differ between runs. None of them changes the compiled loop."""

    value_scale: float
    rank_scale: float
    bin_scale: float
    l1: float  # multiplied by the row count
    feature_dropout: float
    hidden_dropout: float


REGULARIZATIONS = {
    "smooth": Regularization(1.0, 0.0, 0.05, 0.1, 0.0, 0.1),
    "sparse": Regularization(0.0, 1.0, 0.4, 1.0, 0.15, 0.2),
    "sharp": Regularization(0.0, 1.0, 1.2, 0.03, 0.0, 0.03),
}


class Encoding(NamedTuple):
    """How the numeric features, which are those with over two values, are encoded."""

    numeric_indices: np.ndarray
    bin_owners: np.ndarray  # for each bin, an index into `numeric_indices`
    bin_edges: np.ndarray  # of shape (bins, 2)
    rank_weights: list[np.ndarray]  # the kernel and bias that sum each feature's bins


def choose_config(row_count: int, **overrides: Any) -> EnsembleConfig:
    """Give a larger dataset larger batches, fewer epochs and fewer snapshots.

    Parameters
    ----------
    row_count : int
        The number of training rows.
    **overrides
        Fields of `EnsembleConfig` to replace. None keeps the default.

    Returns
    -------
    EnsembleConfig
        The hyperparameters.

    Examples
    --------
    >>> choose_config(30_000).epochs, choose_config(30_000, epochs=5).epochs
    (15, 5)
    """
    batch_size = int(np.clip(2 ** np.round(np.log2(row_count / 8)), 16, 256))
    padded_row_count = -(-row_count // batch_size) * batch_size
    config = EnsembleConfig(
        width=64,
        depth=3,
        ensemble_size=5,
        learning_rate=0.008,
        batch_size=batch_size,
        epochs=int(np.clip(50 * np.sqrt(3000 / padded_row_count), 5, 50)),
        snapshot_count=4 if row_count < 20_000 else 2,
        padded_row_count=padded_row_count,
    )
    # `item` turns the NumPy scalars of a parameter grid into values that Keras can serialise.
    values = {name: np.array(value).item() for name, value in overrides.items()}
    return config._replace(**{name: value for name, value in values.items() if value is not None})


def fit_encoding(X: np.ndarray) -> Encoding:
    """Place the bins of each numeric feature, and standardise the sum of its bins as its rank.

    Parameters
    ----------
    X : numpy.ndarray
        The training features.

    Returns
    -------
    Encoding
        It is empty if there are no numeric features, or too many to have two bins each.

    Examples
    --------
    >>> fit_encoding(np.array([[0, 0], [1, 1], [1, 5]])).bin_edges.tolist()
    [[0.0, 1.0], [1.0, 5.0]]
    """
    numeric = np.flatnonzero([len(np.unique(column)) > 2 for column in X.T])
    max_bin_count = min(_MAX_BIN_COUNT, _MAX_TOTAL_BIN_COUNT // max(len(numeric), 1))
    numeric = numeric if max_bin_count > 1 else numeric[:0]
    owners, scales, biases = [], [], []
    edges: list[tuple[float, float]] = []
    for owner, column in enumerate(X.T[index] for index in numeric):
        values, counts = np.unique(column, return_counts=True)
        # A power of two, so that folds which differ in a rare value share a compiled loop.
        bin_count = min(max_bin_count, 1 << (len(values) - 2).bit_length())
        # Between quantiles of the rows, where one frequent value would take most of the bins,
        # and quantiles of the distinct values, which ignore where the rows are.
        masses = np.cumsum(np.sqrt(counts)) - np.sqrt(counts) / 2
        knots = np.interp(np.linspace(masses[0], masses[-1], bin_count + 1), masses, values)
        totals = np.interp(column, knots, np.linspace(-bin_count, bin_count, bin_count + 1))
        owners += [owner] * bin_count
        edges += zip(knots[:-1], knots[1:], strict=True)
        scales.append(0.75 / totals.std())
        biases.append(-scales[-1] * totals.mean())
    kernel = np.equal.outer(owners, range(len(numeric))) * scales
    return Encoding(numeric, np.array(owners, int), np.array(edges), [kernel, np.array(biases)])


class EnsembleBuilder:
    """Builds the models of one fit, each from (rows, features) to (rows, members, outputs).

    Parameters
    ----------
    X : numpy.ndarray
        The training features, which place the bins of the piecewise-linear encoding.
    initial_bias : numpy.ndarray
        Each output before training, and before `activation`.
    activation : str
        The output activation.
    config : EnsembleConfig
        The hyperparameters.

    Examples
    --------
    >>> builder = EnsembleBuilder(np.eye(3), np.zeros(2), "linear", choose_config(3))
    >>> run = builder.build_run(REGULARIZATIONS["smooth"], seed=0)
    >>> run.output_shape, builder.merge_snapshots([take_snapshot(run)] * 2).output_shape
    ((None, 5, 2), (None, 10, 2))
    """

    def __init__(
        self, X: np.ndarray, initial_bias: np.ndarray, activation: str, config: EnsembleConfig
    ) -> None:
        self.initial_bias, self.activation, self.config = initial_bias, activation, config
        self.feature_count, self.encoding = X.shape[1], fit_encoding(X)
        numeric, owners = self.encoding[:2]
        # The first layer's inputs are values, ranks and bins. Each group shares a gate.
        self.groups = np.r_[: self.feature_count, numeric, self.feature_count + owners].astype(int)

    def build_run(self, regularization: Regularization, seed: int) -> keras.Model:
        """Return an untrained, uncompiled model. `seed` determines its weights and dropout."""
        config, rng = self.config, np.random.default_rng(seed)
        model = self._build_model(config.ensemble_size, is_for_training=True)
        numeric, owners = self.encoding[:2]
        scales = np.r_[
            np.where(np.isin(range(self.feature_count), numeric), regularization.value_scale, 1),
            np.full(len(numeric), regularization.rank_scale),
            # The square root keeps the total variance of a feature's bins fixed.
            regularization.bin_scale * np.sqrt(8 / np.bincount(owners)[owners]),
        ]
        model.get_layer("input_scales").set_weights([scales])
        frequencies = rng.uniform(*_DROPOUT_FREQUENCY_RANGE, self.groups.max() + 1)[self.groups]
        model.get_layer("dropout_0").configure(regularization.feature_dropout, frequencies)
        for number in range(1, config.depth + 1):
            kernel = model.get_layer(f"hidden_{number}").kernel
            fan_in = self.feature_count if number == 1 else config.width
            values = rng.normal(0, (2 / fan_in) ** 0.5, kernel.shape)
            if number == 1:
                # Random weights on the bins would be noise that training never fully removes.
                values[len(values) - len(owners) :] = 0
            kernel.assign(values)
            frequencies = rng.uniform(*_DROPOUT_FREQUENCY_RANGE, kernel.shape[1:])
            dropout = model.get_layer(f"dropout_{number}")
            dropout.configure(regularization.hidden_dropout, frequencies)
        bias = np.tile(self.initial_bias, (config.ensemble_size, 1))
        model.get_layer("nonlinear_output").bias.assign(bias)
        return model

    def merge_snapshots(self, snapshots: Sequence[list[np.ndarray]]) -> keras.Model:
        """Return one model for prediction, whose members are those of all the snapshots."""
        model = self._build_model(self.config.ensemble_size * len(snapshots), False)
        for variable, *values in zip(model.trainable_weights, *snapshots, strict=True):
            variable.assign(np.concatenate(values, axis=-2))
        return model

    def _build_model(self, member_count: int, is_for_training: bool) -> keras.Model:
        """Return a model in which every trainable weight has its members on axis -2."""

        def apply_dense(x: Any, units: int, name: str, bias: str | None = "mo") -> Any:
            equation = "bi,imo->bmo" if x.ndim == 2 else "bmi,imo->bmo"
            shape = member_count, units
            return layers.EinsumDense(equation, shape, None, bias, "zeros", name=name)(x)

        config = self.config
        features = keras.Input((self.feature_count,), name="features")
        x = self._encode_features(features)
        if is_for_training:
            x = WeylDropout(name="dropout_0")(FixedScaling(name="input_scales")(x))
        l1 = 1 / (config.padded_row_count * member_count)
        for number in range(1, config.depth + 1):
            name = f"hidden_{number}"
            if number == 1:
                groups = self.groups.tolist()
                x = GatedDense(groups, member_count, config.width, 1, l1, seed=0, name=name)(x)
            else:
                x = apply_dense(x, config.width, name)
            x = layers.Activation("relu", name=f"relu_{number}")(x)
            if is_for_training:
                x = WeylDropout(name=f"dropout_{number}")(x)
        nonlinear = apply_dense(x, len(self.initial_bias), "nonlinear_output")
        linear = apply_dense(features, len(self.initial_bias), "linear_output", None)
        outputs = layers.Add(name="sum")([nonlinear, linear])
        outputs = layers.Activation(self.activation, name="output")(outputs)
        return keras.Model(features, outputs, name="ensemble")

    def _encode_features(self, features: Any) -> Any:
        numeric, owners, edges, rank_weights = self.encoding
        if not len(numeric):
            return features
        # Listing a column once for each of its bins lets the columns differ in their bin counts.
        bin_layer = PiecewiseLinear(numeric[owners].tolist(), pieces=1, name="bins")
        rank_layer = layers.Dense(
            len(numeric), kernel_initializer="zeros", trainable=False, name="ranks"
        )
        bins = bin_layer(features)
        ranks = rank_layer(bins)
        bin_layer.set_edges(edges)
        rank_layer.set_weights(rank_weights)
        return layers.Concatenate(name="encoded_features")([features, ranks, bins])


def take_snapshot(model: keras.Model) -> list[np.ndarray]:
    """Copy the trainable weights of a run, with its input scales folded into the first kernel.

    Parameters
    ----------
    model : keras.Model
        A model from `EnsembleBuilder.build_run`.

    Returns
    -------
    list of numpy.ndarray
        An item for `EnsembleBuilder.merge_snapshots`.
    """
    kernel, *others = (variable.numpy() for variable in model.trainable_weights)
    return [kernel * model.get_layer("input_scales").scales.numpy()[:, None, None], *others]


def compute_outputs(
    model: keras.Model, X: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """Run a model in batches, without the fixed cost of `model.predict`.

    Parameters
    ----------
    model : keras.Model
        A model with one input and one output.
    X : numpy.ndarray
        The features. There may be no rows.
    reduce : callable, optional
        Applied to the outputs of each batch, so that only its results are kept in memory.

    Returns
    -------
    numpy.ndarray
        The outputs as float64.

    Examples
    --------
    >>> model = keras.Sequential([keras.Input((3,)), layers.Dense(2)])
    >>> compute_outputs(model, np.empty((0, 3))).shape
    (0, 2)
    """
    output_shape = reduce(np.zeros((1, *model.output_shape[1:]))).shape[1:]
    outputs = np.empty((len(X), *output_shape))
    predict_batch, alignment = partial(model, training=False), _ROW_ALIGNMENT
    if len(X) >= _MIN_COMPILED_ROW_COUNT:
        model.jit_compile = True  # Keras keeps the compiled function for later calls.
        predict_batch, alignment = model.predict_on_batch, _PREDICT_BATCH_SIZE
    for start in range(0, len(X), _PREDICT_BATCH_SIZE):
        batch = X[start : start + _PREDICT_BATCH_SIZE]
        # Vectorised kernels round the remainder of a batch differently, so without padding a row's
        # output would depend on its position.
        padded = np.pad(batch, [(0, -len(batch) % alignment), (0, 0)])
        batch_outputs = np.asarray(predict_batch(padded))[: len(batch)]
        outputs[start : start + len(batch)] = reduce(batch_outputs.astype(float))
    return outputs
