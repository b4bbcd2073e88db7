"""A model trains as `fit` would train it, whatever was trained before it in the process."""

import gc
import weakref
from dataclasses import dataclass, field, replace

from helpers import dense_net, train
from helpers._engine import cache
from helpers._engine.cache import cache_clear, cache_info

import keras
import numpy as np
import pytest
from keras import constraints, layers, losses, optimizers, regularizers
from keras.optimizers import schedules

X = np.random.default_rng(0).normal(size=(30, 4)).astype("float32")
y = np.digitize(X[:, 0] * X[:, 1], [-0.2, 0.2])
OPTIONS = {"epochs": 3, "batch_size": 30, "shuffle": False, "validation_data": (X[:19], y[:19])}


@dataclass(frozen=True)
class Spec:
    """A model, as its constructor arguments and the edits made after it is compiled."""

    width: int = 5
    activation: object = "tanh"
    dense_options: dict = field(default_factory=dict)
    make_layer: object = None
    policy: str = "float32"
    loss_options: dict = field(default_factory=dict)
    loss_weight: float | None = None
    metrics: tuple = ()
    weighted_metrics: tuple = ()
    optimizer: type = optimizers.SGD
    optimizer_options: dict = field(default_factory=dict)
    edits: tuple = ()

    def build(self, jit_compile=False):
        keras.utils.set_random_seed(0)
        options = {"bias_initializer": "ones", "dtype": self.policy, **self.dense_options}
        stack = [keras.Input((4,)), layers.Dense(self.width, self.activation, **options)]
        stack += [self.make_layer()] if self.make_layer else []
        model = keras.Sequential([*stack, layers.Dense(3, "softmax")])
        model.compile(
            self.optimizer(**{"learning_rate": 0.2, "weight_decay": 0.1} | self.optimizer_options),
            losses.SparseCategoricalCrossentropy(**self.loss_options),
            loss_weights=self.loss_weight,
            metrics=[make() for make in self.metrics] or None,
            weighted_metrics=[make() for make in self.weighted_metrics] or None,
            jit_compile=jit_compile,
        )
        for edit in self.edits:
            edit(model)
        return model


def set_field(**changes):
    return lambda spec: replace(spec, **changes)


def set_option(name, **options):
    return lambda spec: replace(spec, **{name: getattr(spec, name) | options})


def set_layer(layer_class, *arguments, **options):
    return set_field(make_layer=lambda: layer_class(*arguments, **options))


def add_edit(edit):
    return lambda spec: replace(spec, edits=(*spec.edits, edit))


def set_attribute(get_owner, name, value):
    return add_edit(lambda model: setattr(get_owner(model), name, value))


def exclude_from_decay(name):
    return add_edit(lambda model: model.optimizer.exclude_from_weight_decay(var_names=[name]))


def get_dense(model):
    return model.layers[0]


def get_kernel(model):
    return model.layers[0].kernel


def make_normalization(shift):
    layer = layers.Normalization(axis=None)
    layer.adapt(X + shift)
    return layer


def make_top_k(k):
    return lambda: keras.metrics.SparseTopKCategoricalAccuracy(k, name="top_k")


def make_function_metric(factor):
    def mean_absolute_error(y_true, y_pred):
        return factor * y_pred[:, 0]

    return lambda: mean_absolute_error


def make_function_named_relu(slope):
    def relu(z):
        return keras.ops.maximum(z, slope * z)

    return relu


def override_call(model):
    layer, call = model.layers[0], model.layers[0].call
    layer.call = lambda inputs, training=None: 2 * call(inputs)


# Each list is applied in order, and each change alters one setting of the model before it.
CHANGES = {
    "width": [set_field(width=width) for width in (1, 4, 3)],
    "activation": [set_field(activation="elu")],
    "closure": [set_field(activation=make_function_named_relu(slope)) for slope in (0.1, 0.5)],
    "activation attribute": [set_attribute(get_dense, "activation", keras.activations.softsign)],
    "call attribute": [add_edit(override_call)],
    "regularizer": [
        set_option("dense_options", kernel_regularizer=regularizers.L2(a)) for a in (0.1, 0.3)
    ],
    "activity regularizer": [
        set_attribute(get_dense, "activity_regularizer", regularizers.L2(0.1))
    ],
    "dropout": [set_layer(layers.Dropout, rate) for rate in (0.2, 0.5)],
    "batch norm": [set_layer(layers.BatchNormalization, momentum=m) for m in (0.5, 0.9)],
    "rescaling": [set_layer(layers.Rescaling, scale) for scale in (0.5, 2.0)],
    "adapted mean": [set_layer(make_normalization, shift) for shift in (0.5, 1.0)],
    "frozen layer": [set_attribute(get_dense, "trainable", False)],
    "frozen variable": [set_attribute(lambda model: get_dense(model).bias, "trainable", False)],
    "variable constraint": [
        set_attribute(get_kernel, "constraint", constraints.MaxNorm(m)) for m in (0.5, 0.2)
    ],
    "variable regularizer": [
        set_attribute(get_kernel, "regularizer", regularizers.L1(a)) for a in (0.02, 0.05)
    ],
    "dtype policy": [set_field(policy="mixed_bfloat16"), set_field(policy="float32")],
    "reduction": [set_option("loss_options", reduction=name) for name in ("sum", "mean")],
    "ignore_class": [set_option("loss_options", ignore_class=label) for label in (0, 1)],
    "loss weight": [set_field(loss_weight=weight) for weight in (0.5, 0.2)],
    "metric": [set_field(metrics=(make_top_k(k),)) for k in (1, 2)],
    "function metric": [set_field(metrics=(make_function_metric(factor),)) for factor in (1, 2)],
    "weighted metric": [set_field(weighted_metrics=(keras.metrics.SparseCategoricalCrossentropy,))],
    "optimizer": [set_field(optimizer=optimizers.RMSprop), set_field(optimizer=optimizers.Adam)],
    "learning rate": [set_option("optimizer_options", learning_rate=0.05)],
    "schedule": [
        set_option("optimizer_options", learning_rate=schedules.CosineDecay(0.1, n)) for n in (3, 9)
    ],
    "clipping": [set_option("optimizer_options", clipvalue=0.01)],
    "optimizer attribute": [set_attribute(lambda model: model.optimizer, "weight_decay", 0.7)],
    "decay exclusion": [exclude_from_decay("bias"), exclude_from_decay("kernel")],
}
SEQUENCE_COUNT = 7


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:A layer's `trainable` state")
@pytest.mark.parametrize("sequence_index", range(SEQUENCE_COUNT))
def test_sequence_of_single_changes_matches_fit(
    sequence_index, fit_reference, assert_same_training
):
    """The sequences are a seeded random partition of `CHANGES`, so each change is drawn once."""
    names = np.random.default_rng(0).permutation(list(CHANGES))[sequence_index::SEQUENCE_COUNT]

    def check_spec(spec):
        actual, expected = spec.build(), spec.build()
        entry_count, hit_count = cache_info().currsize, cache_info().hits
        train(actual, X, y, **OPTIONS)
        fit_reference(expected, X, y, **OPTIONS)
        assert_same_training(actual, expected, 1e-4 if spec.policy == "float32" else 2e-2)
        is_cached = (cache_info().currsize, cache_info().hits) != (entry_count, hit_count)
        return expected.history.history, is_cached

    cache_clear()
    base = Spec()
    base_history, is_cached = check_spec(base)
    assert is_cached
    for name in names:
        spec, previous_history = base, base_history
        for change in CHANGES[name]:
            spec = change(spec)
            history, is_cached = check_spec(spec)
            assert history != previous_history, f"{name} has no effect, so it tests nothing."
            previous_history = history
        # Changes accumulate, unless one would disable the cache or override a later change.
        if is_cached and not spec.edits:
            base, base_history = spec, history


def test_unused_layer_attribute_does_not_poison_the_cache(fit_reference, assert_same_training):
    cache_clear()
    penalty = regularizers.L2(0.5)
    edited = set_attribute(get_dense, "kernel_regularizer", penalty)(Spec())
    train(edited.build(jit_compile=True), X, y, **OPTIONS)
    ordinary = Spec(dense_options={"kernel_regularizer": penalty})
    actual, expected = ordinary.build(jit_compile=True), ordinary.build()
    train(actual, X, y, **OPTIONS)
    fit_reference(expected, X, y, **OPTIONS)
    assert_same_training(actual, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "widths", "shares_trace"),
    [
        # The widths 4 and 3 equal the numbers of features and classes.
        (
            Spec(dense_options={"kernel_regularizer": regularizers.L1L2(0.01, 0.01)}),
            [1, 4, 3],
            True,
        ),
        (Spec(optimizer_options={"momentum": 0.9, "global_clipnorm": 0.1}), [7], True),
        (
            Spec(optimizer=optimizers.AdamW, optimizer_options={"amsgrad": True, "clipnorm": 0.1}),
            [7],
            True,
        ),
        (
            Spec(dense_options={"kernel_regularizer": regularizers.OrthogonalRegularizer(0.1)}),
            [7],
            False,
        ),
        (set_attribute(get_kernel, "regularizer", regularizers.L2(0.3))(Spec()), [7], False),
    ],
)
def test_widths_share_a_trace_only_if_it_is_exact(
    spec, widths, shares_trace, fit_reference, assert_same_training
):
    cache_clear()
    train(spec.build(jit_compile=True), X, y, **OPTIONS, patience=5)
    for width in widths:
        actual, expected = (replace(spec, width=width).build(jit) for jit in (True, False))
        train(actual, X, y, **OPTIONS, patience=5)
        stopping = keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True)
        fit_reference(expected, X, y, callbacks=[stopping], **OPTIONS)
        assert_same_training(actual, expected)
    assert (cache_info().misses == 1) == shares_trace


def build_functional_model(swap_operands=False):
    keras.utils.set_random_seed(0)
    inputs = keras.Input((4,))
    first, second = (layers.Dense(4, "tanh")(inputs) for _ in range(2))
    hidden = (first + second) * (second - first if swap_operands else first - second)
    model = keras.Model(inputs, layers.Dense(3, "softmax")(layers.Dropout(0.2)(hidden)))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def test_equal_models_share_a_loop_but_no_state():
    cache_clear()
    first, second = build_functional_model(), build_functional_model()
    train(first, X, y, **OPTIONS)
    weights = first.get_weights()
    assert train(second, X, y, **OPTIONS).history == first.history.history
    np.testing.assert_equal(first.get_weights(), weights)
    first.fit(X, y, verbose=0, **OPTIONS)
    first.predict(X, verbose=0)
    train(first, X, y, **OPTIONS)
    assert cache_info()[:2] == (2, 1)


def test_cache_key_distinguishes_layer_graphs(fit_reference, assert_same_training):
    train(build_functional_model(), X, y, **OPTIONS)
    actual, expected = (build_functional_model(swap_operands=True) for _ in range(2))
    train(actual, X, y, **OPTIONS)
    fit_reference(expected, X, y, **OPTIONS)
    assert_same_training(actual, expected)


def test_optimizer_built_for_another_model_is_refused():
    first, second = Spec().build(), Spec().build()
    train(first, X, y, **OPTIONS)
    second.compile(first.optimizer, first.loss, jit_compile=False)
    with pytest.raises(ValueError, match="Unknown variable"):
        train(second, X, y, **OPTIONS)


def test_similar_row_counts_share_a_loop():
    cache_clear()
    for row_count in (29, 30):
        train(Spec().build(), X[:row_count], y[:row_count], **OPTIONS)
    assert cache_info()[:2] == (1, 1)


def test_cache_is_bounded_and_holds_no_model(monkeypatch):
    cache_clear()
    monkeypatch.setattr(cache, "_MAX_CACHE_SIZE", 1)
    references = []
    for rate in (0.1, 0.2):
        model = dense_net(4, 3, task="multiclass", n_outputs=3, dropout=rate)
        train(model, X, y, **OPTIONS)
        references += [weakref.ref(model), weakref.ref(model.weights[0].value)]
    del model
    gc.collect()
    assert cache_info().currsize == 1
    assert all(reference() is None for reference in references)


def test_cached_loop_survives_clear_session():
    expected = train(Spec().build(jit_compile=True), X, y, **OPTIONS).history
    keras.utils.clear_session()
    hit_count = cache_info().hits
    assert train(Spec().build(jit_compile=True), X, y, **OPTIONS).history == expected
    assert cache_info().hits == hit_count + 1
