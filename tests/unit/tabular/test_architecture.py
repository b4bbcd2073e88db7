"""The untrained ensemble, its encoding, and the merging of snapshots."""

from helpers.tabular.architecture import (
    REGULARIZATIONS,
    EnsembleBuilder,
    choose_config,
    compute_outputs,
    fit_encoding,
    take_snapshot,
)

import keras
import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(20, 3)).astype("float32")
SPARSE = REGULARIZATIONS["sparse"]


def test_untrained_model_outputs_initial_bias():
    config = choose_config(20, width=np.int64(4), depth=4, ensemble_size=2)
    model = EnsembleBuilder(X, np.log([1, 2]), "exponential", config).build_run(SPARSE, seed=0)
    assert model.get_layer("hidden_4").output.shape == (None, 2, 4)
    np.testing.assert_allclose(compute_outputs(model, X), np.tile([1, 2], (20, 2, 1)), rtol=1e-6)


def test_seed_alone_determines_variables():
    def build_variables(seed, global_seed):
        keras.utils.set_random_seed(global_seed)
        model = EnsembleBuilder(X, np.zeros(1), "linear", choose_config(20)).build_run(SPARSE, seed)
        return np.concatenate([variable.numpy().ravel() for variable in model.variables])

    np.testing.assert_array_equal(build_variables(0, 1), build_variables(0, 2))
    assert not np.array_equal(build_variables(0, 1), build_variables(1, 1))


@pytest.mark.parametrize("features", [X, (X > 0).astype("float32")], ids=["numeric", "binary"])
def test_merged_model_has_outputs_of_its_snapshots(features):
    builder = EnsembleBuilder(features, np.zeros(2), "linear", choose_config(20, width=4))
    runs = [builder.build_run(each, seed=0) for each in REGULARIZATIONS.values()]
    rng = np.random.default_rng(0)
    for variable in (variable for run in runs for variable in run.trainable_weights):
        variable.assign(rng.normal(0, 0.3, variable.shape))
    merged = builder.merge_snapshots([take_snapshot(run) for run in runs])
    expected = np.concatenate([compute_outputs(run, features) for run in runs], axis=1)
    np.testing.assert_allclose(compute_outputs(merged, features), expected, atol=1e-4)
    # Saved models can hold only registered layers.
    assert not {"WeylDropout", "FixedScaling"} & {type(layer).__name__ for layer in merged.layers}


def test_ranks_are_standardised_and_monotonic():
    skewed = np.random.default_rng(0).lognormal(0, 2, (500, 1)).round().astype("float32")
    skewed.sort(axis=0)
    model = EnsembleBuilder(skewed, np.zeros(1), "linear", choose_config(500)).build_run(SPARSE, 0)
    ranks = keras.Model(model.input, model.get_layer("ranks").output)(skewed).numpy().ravel()
    assert (ranks.mean(), ranks.std()) == pytest.approx((0, 0.75), abs=1e-4)
    assert (np.diff(ranks)[np.diff(skewed.ravel()) > 0] > 0).all()


@pytest.mark.parametrize(("column_count", "expected"), [(1, 32), (100, 500), (300, 0)])
def test_bin_count_is_bounded(column_count, expected):
    encoding = fit_encoding(np.random.default_rng(0).normal(size=(50, column_count)))
    assert len(encoding.bin_edges) == expected
