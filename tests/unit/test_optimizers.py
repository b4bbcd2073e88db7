"""Muon for an ensemble agrees with Keras's Muon for each member alone."""

from helpers.layers import GatedDense
from helpers.optimizers import EnsembleMuon, orthogonalize_matrices

import keras
import numpy as np
import pytest


@pytest.mark.parametrize("input_count", [3, 40])
def test_first_kernel_matches_keras_muon_and_bias_matches_adamw(input_count):
    layer = GatedDense([0] * input_count, 2, 8, spread=1, l1=0, seed=0, name="hidden_1")
    member_kernel, bias = keras.Variable(layer.kernel.numpy()[:, 1]), keras.Variable(layer.bias)
    optimizer = EnsembleMuon(0.1, weight_decay=0)
    muon = keras.optimizers.Muon(0.1, weight_decay=0, momentum=0.9, ns_steps=3)
    adamw = keras.optimizers.AdamW(0.1, weight_decay=0)
    rng = np.random.default_rng(0)
    for _ in range(3):
        variables = [layer.kernel, layer.bias]
        gradients = [keras.ops.array(rng.normal(size=v.shape), "float32") for v in variables]
        optimizer.apply(gradients, variables)
        muon.apply([gradients[0][:, 1]], [member_kernel])
        adamw.apply([gradients[1]], [bias])
    np.testing.assert_allclose(layer.kernel.numpy()[:, 1], member_kernel.numpy(), atol=1e-4)
    np.testing.assert_allclose(layer.bias.numpy(), bias.numpy(), atol=1e-6)


def test_zero_gradient_gives_zero_update():
    np.testing.assert_array_equal(orthogonalize_matrices(keras.ops.zeros((2, 5, 3))), 0)
