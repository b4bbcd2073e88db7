"""With shuffling off, `train` gives the weights and history that `fit` gives."""

from collections import OrderedDict

from helpers import dense_net, train
from helpers._engine import runner

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers

rng = np.random.default_rng(0)
X = rng.normal(size=(70, 4)).astype("float32")
CONTINUOUS = X[:, 0] * X[:, 1] + rng.normal(size=70)
BINARY = (CONTINUOUS > 0).astype(int)
MULTICLASS = np.digitize(CONTINUOUS, [-0.5, 0.5])
WEIGHTS = rng.uniform(0.2, 3, size=70)
# float32 cannot distinguish these identifiers.
IDS = 2**24 + MULTICLASS


def make_dense_net(**settings):
    return lambda: dense_net(4, [5], seed=1, **settings)


def make_sequential(*layer_factories, loss="binary_crossentropy", **options):
    def build():
        keras.utils.set_random_seed(1)
        model = keras.Sequential([keras.Input((4,)), *(make() for make in layer_factories)])
        model.compile("adam", loss, **options)
        return model

    return build


def make_sigmoid():
    return layers.Dense(1, "sigmoid")


class CustomStepModel(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(1, kernel_initializer="ones")

    def call(self, x):
        return self.dense(x)

    def train_step(self, data):
        return super().train_step((data[0], data[1] / 2))


def build_custom_step_model():
    model = CustomStepModel()
    model.compile("sgd", "mse")
    return model


def build_skip_model():
    keras.utils.set_random_seed(1)
    inputs = keras.Input((4,))
    model = keras.Model(inputs, make_sigmoid()(inputs + layers.Dense(4, "tanh")(inputs)))
    model.compile("adam", "binary_crossentropy", metrics=[keras.metrics.AUC(name="auc")])
    return model


def double_in_numpy(x):
    return tf.ensure_shape(tf.numpy_function(lambda a: 2 * a, [x], "float32"), x.shape)


class ScheduleWithoutConfig(optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.1 / (1 + keras.ops.cast(step, "float32"))


def make_functional(compute_output, make_optimizer=optimizers.Adam):
    def build():
        keras.utils.set_random_seed(1)
        inputs = keras.Input((4,))
        model = keras.Model(inputs, compute_output(inputs))
        model.compile(make_optimizer(), "mse")
        return model

    return build


def apply_dense(x):
    return layers.Dense(1)(x)


IGNORING_LOSS = keras.losses.SparseCategoricalCrossentropy(ignore_class=-1)
CASES = {
    "sgd": (make_dense_net(optimizer="sgd", metrics=["accuracy"]), BINARY, {}),
    "full batch": (make_dense_net(learning_rate=0.02), BINARY, {"batch_size": 50}),
    "adamw": (make_dense_net(learning_rate=0.02, weight_decay=0.5), BINARY, {}),
    "ema": (make_dense_net(optimizer=optimizers.Adam(0.02, use_ema=True)), BINARY, {}),
    "schedule": (
        make_dense_net(learning_rate=optimizers.schedules.CosineDecay(0.05, 10)),
        BINARY,
        {},
    ),
    "batch norm, dropout": (
        make_dense_net(batch_norm=True, dropout=0.4, optimizer="sgd"),
        BINARY,
        {},
    ),
    "batch norm, equal batches": (
        make_dense_net(batch_norm=True, optimizer="sgd"),
        BINARY,
        {"batch_size": 10},
    ),
    "dropout without XLA": (make_sequential(lambda: layers.Dropout(0.4), make_sigmoid), BINARY, {}),
    "batch size 1": (
        make_dense_net(task="regression", metrics=["mae"]),
        CONTINUOUS,
        {"batch_size": 1},
    ),
    "absent class weight": (
        make_dense_net(task="multiclass", n_outputs=4),
        MULTICLASS,
        {"class_weight": {1: 4.0, 3: 2.0}},
    ),
    "ignore_class": (
        make_dense_net(task="multiclass", n_outputs=3, loss=IGNORING_LOSS),
        np.where(np.arange(70) % 5, MULTICLASS, -1),
        {"batch_size": 50},
    ),
    "vector metric": (
        make_sequential(
            lambda: layers.Dense(3, "softmax"),
            loss="categorical_crossentropy",
            metrics=[keras.metrics.F1Score(name="f1")],
        ),
        np.eye(3, dtype="float32")[MULTICLASS],
        {},
    ),
    "sample weights": (
        make_dense_net(metrics=["accuracy"]),
        BINARY,
        {"sample_weight": WEIGHTS[:50]},
    ),
    "padded sample weights": (
        make_dense_net(),
        BINARY,
        {"sample_weight": WEIGHTS[:50], "batch_size": 50},
    ),
    "summed loss": (
        make_sequential(make_sigmoid, loss=keras.losses.MeanSquaredError("sum")),
        BINARY,
        {},
    ),
    "activity regularizer": (
        make_sequential(lambda: layers.Dense(3, activity_regularizer="l2"), make_sigmoid),
        BINARY,
        {},
    ),
    "softmax over rows": (
        make_sequential(lambda: layers.Softmax(axis=0), make_sigmoid),
        BINARY,
        {"batch_size": 50},
    ),
    "skip connection": (build_skip_model, BINARY, {}),
    "custom step": (build_custom_step_model, CONTINUOUS, {}),
    "custom step, equal batches": (build_custom_step_model, CONTINUOUS, {"batch_size": 10}),
    "numpy function": (
        make_sequential(lambda: layers.Lambda(double_in_numpy, (4,)), make_sigmoid),
        BINARY,
        {},
    ),
    "layer as activation": (
        make_sequential(lambda: layers.Dense(3, layers.LeakyReLU(0.1)), make_sigmoid),
        BINARY,
        {},
    ),
    "scaled sigmoid": (make_functional(lambda x: 2 * make_sigmoid()(x)), MULTICLASS, {}),
    "always training": (
        make_functional(lambda x: apply_dense(layers.BatchNormalization()(x, training=True))),
        CONTINUOUS,
        {},
    ),
    "loss scaling": (
        make_functional(apply_dense, lambda: optimizers.LossScaleOptimizer(optimizers.SGD())),
        CONTINUOUS,
        {},
    ),
    "custom schedule": (
        make_functional(apply_dense, lambda: optimizers.SGD(ScheduleWithoutConfig())),
        CONTINUOUS,
        {},
    ),
    "eager": (make_sequential(make_sigmoid, run_eagerly=True), BINARY, {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_matches_fit(case, fit_reference, assert_same_training):
    build, y, options = CASES[case]
    validation = (X[50:], y[50:], WEIGHTS[50:])[: 3 if "sample_weight" in options else 2]
    options = {"epochs": 3, "batch_size": 16, "validation_data": validation, **options}
    actual, expected = build(), build()
    fit_reference(expected, X[:50], y[:50], shuffle=False, **options)
    train(actual, X[:50], y[:50], shuffle=False, **options)
    assert_same_training(actual, expected)


def build_functional_model(structure, lookup):
    keras.utils.set_random_seed(1)
    numbers = keras.Input((4,), name="numbers")
    codes = keras.Input((1,), dtype="string" if lookup == "string" else "int64", name="codes")
    indices = {
        "integer": lambda: layers.IntegerLookup(vocabulary=np.unique(IDS).tolist())(codes),
        "string": lambda: layers.StringLookup(vocabulary=["0", "1", "2"])(codes),
        None: lambda: codes,
    }[lookup]()
    hidden = layers.Concatenate()([numbers, layers.Flatten()(layers.Embedding(4, 2)(indices))])
    label = layers.Dense(1, "sigmoid", name="label")(hidden)
    amount = layers.Dense(1, name="amount")(hidden)
    if structure == "dict":
        model = keras.Model(
            {"numbers": numbers, "codes": codes}, {"label": label, "amount": amount}
        )
        losses = {"label": "binary_crossentropy", "amount": "mse"}
        model.compile("adam", losses, {"label": 1.0, "amount": 0.3}, metrics={"amount": ["mae"]})
    else:
        model = keras.Model([numbers, codes], [label, amount])
        model.compile("adam", ["binary_crossentropy", "mse"], jit_compile=lookup is None)
    return model


@pytest.mark.parametrize(
    ("structure", "lookup"),
    [("list", None), ("dict", None), ("named list", "integer"), ("dict", "string")],
)
def test_functional_inputs_and_outputs_match_fit(
    structure, lookup, fit_reference, assert_same_training
):
    codes = {None: MULTICLASS, "integer": IDS, "string": tf.constant(MULTICLASS.astype(str))}
    x, y, weights = [X, codes[lookup][:, None]], [BINARY, CONTINUOUS], [WEIGHTS, WEIGHTS[::-1]]
    if structure != "list":
        x = dict(zip(["numbers", "codes"], x, strict=True))
    if structure == "dict":
        y, weights = (dict(zip(["label", "amount"], each, strict=True)) for each in (y, weights))
    # With a smaller last batch, `fit` logs each output's loss as an unweighted mean over batches.
    options = {"epochs": 2, "batch_size": 35, "shuffle": False, "sample_weight": weights}
    actual, expected = (build_functional_model(structure, lookup) for _ in range(2))
    fit_reference(expected, x, y, validation_data=(x, y), **options)
    train(actual, x, y, validation_data=(x, y), **options)
    assert "val_amount_loss" in actual.history.history
    assert_same_training(actual, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "stopping",
    [
        {"patience": 0},
        {"patience": 4},
        {"patience": 3, "min_delta": 0.02},
        {"patience": 3, "monitor": "val_accuracy"},
        {"patience": 3, "monitor": "val_accuracy", "mode": "min"},
        {"patience": 3, "monitor": "loss", "min_delta": 0.02},
    ],
    ids=str,
)
def test_early_stopping_matches_callback(stopping, assert_same_training):
    build = make_dense_net(learning_rate=0.1, metrics=["accuracy"])
    options = {"epochs": 60, "batch_size": 50, "validation_data": (X[50:], BINARY[50:])}
    actual, expected = build(), build()
    callback = keras.callbacks.EarlyStopping(restore_best_weights=True, **stopping)
    expected.fit(X[:50], BINARY[:50], shuffle=False, verbose=0, callbacks=[callback], **options)
    train(actual, X[:50], BINARY[:50], **options, **stopping)
    assert 0 < callback.stopped_epoch < 59
    assert_same_training(actual, expected)


def test_best_weights_restored_without_early_stop():
    model, validation = make_dense_net(learning_rate=0.3)(), (X[50:], BINARY[50:])
    options = {"epochs": 40, "batch_size": 50, "validation_data": validation, "patience": 99}
    losses = train(model, X[:50], BINARY[:50], **options).history["val_loss"]
    assert min(losses) < losses[-1] - 0.01
    assert model.evaluate(*validation, verbose=0) == pytest.approx(min(losses), rel=1e-5)


def test_validation_set_of_several_merged_batches(monkeypatch):
    monkeypatch.setattr(runner, "_VALIDATION_BATCH_SIZE", 32)
    model = make_dense_net(l2=0.1)()
    history = train(model, X, BINARY, epochs=1, batch_size="full", validation_data=(X, BINARY))
    expected = model.evaluate(X, BINARY, verbose=0)
    assert history.history["val_loss"][0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("mapping", [dict, OrderedDict])
def test_inputs_are_matched_by_key_and_an_output_loss_can_be_monitored(mapping):
    z, a = keras.Input((4,), name="z"), keras.Input((4,), name="a")
    outputs = [layers.Dense(1, name=name)(x) for name, x in [("first", z), ("second", a)]]
    model = keras.Model(mapping(z=z, a=a), outputs)
    model.compile(optimizers.SGD(0.0), ["mse", "mse"])
    x, y = mapping(z=X, a=3 * X[::-1]), [CONTINUOUS, CONTINUOUS]
    options = {"validation_data": (x, y), "patience": 2, "monitor": "val_second_loss"}
    history = train(model, x, y, epochs=9, batch_size=70, sample_weight=[1] * 70, **options).history
    assert history["loss"] == pytest.approx([model.evaluate(x, y, 70, verbose=0)[0]] * 3)
