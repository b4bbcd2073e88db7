"""The custom layers compute what saved models expect."""

from helpers.layers import GatedDense, PiecewiseLinear, WeylDropout

import keras
import numpy as np


def test_piecewise_linear_output():
    encoding = PiecewiseLinear(columns=[1], pieces=2)
    encoding.adapt([[9, 0], [9, 0], [9, 1], [9, 5]])
    np.testing.assert_allclose(encoding(np.array([[0, -3.0], [0, 3]])), [[-1, -1], [1, 0]])


def test_gated_dense_output():
    layer = GatedDense(groups=[0, 1, 1], members=2, units=1, spread=1, l1=0)
    gates = np.array([[0, 1 / 8], [0, -1 / 8]])[:, :, None]
    layer.set_weights([np.ones((3, 2, 1)), np.zeros((2, 1)), gates])
    np.testing.assert_allclose(layer(np.array([[1.0, 10, 100]]))[0, :, 0], [111, 2])


def test_gated_dense_seed():
    first, same, other = (GatedDense([0], 2, 3, 1, 0, seed).kernel.numpy() for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, same)
    assert not np.array_equal(first, other)


def test_registered_names_and_config_keys():
    base_keys = set(keras.layers.Identity().get_config())
    for layer, keys in [
        (PiecewiseLinear([0], 2), {"columns", "pieces"}),
        (GatedDense([0], 1, 1, 1, 0, seed=1), {"groups", "members", "units", "spread", "l1"}),
    ]:
        assert set(layer.get_config()) - base_keys == keys
        assert keras.saving.get_registered_name(type(layer)) == f"dense_nets>{type(layer).__name__}"


def test_weyl_dropout_has_statistics_of_random_dropout():
    dropout, ones = WeylDropout(), np.ones((256, 64), "float32")
    dropout.build(ones.shape)
    dropout.configure(0.2, np.random.default_rng(0).uniform(0.05, 0.45, 64))
    outputs = np.concatenate([dropout(ones, training=True) for _ in range(30)])
    np.testing.assert_allclose(outputs.mean(axis=0), 1, atol=0.05)
    np.testing.assert_allclose((outputs == 0).mean(), 0.2, atol=0.01)
    assert np.abs(np.corrcoef(outputs.T)[np.triu_indices(64, 1)]).mean() < 0.02
    assert not np.array_equal(outputs[:256], outputs[256:512])
    np.testing.assert_array_equal(dropout(ones), ones)
