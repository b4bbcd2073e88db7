import helpers  # noqa: F401  (configures TensorFlow before Keras imports it)

import keras
import numpy as np
import pytest


@pytest.fixture
def fit_reference():
    """Return a function that calls `fit` eagerly, which for a few steps is faster than tracing."""

    def fit_model(model, *arguments, **options):
        # XLA draws different dropout masks from the same seed, so such a model must be compiled.
        has_dropout = any(isinstance(layer, keras.layers.Dropout) for layer in model.layers)
        has_many_steps = options["batch_size"] == 1
        model.run_eagerly = not (has_many_steps or has_dropout and model.jit_compile)
        return model.fit(*arguments, verbose=0, **options)

    return fit_model


@pytest.fixture
def assert_same_training():
    """Return a function that compares the history, weights and step count of two trained models."""

    def compare_models(actual, expected, tolerance=1e-4):
        assert actual.history.epoch == expected.history.epoch
        assert list(actual.history.history) == list(expected.history.history)
        for name, values in expected.history.history.items():
            np.testing.assert_allclose(actual.history.history[name], values, tolerance, 1e-6)
        for first, second in zip(actual.get_weights(), expected.get_weights(), strict=True):
            np.testing.assert_allclose(first, second, rtol=10 * tolerance, atol=tolerance / 5)
        assert actual.optimizer.iterations.numpy() == expected.optimizer.iterations.numpy()

    return compare_models
