"""Train the ensemble once for each regularisation, and keep the snapshots that validate best.

docs/recipe.md describes the procedure.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd
from scipy.special import softmax

from .._engine.progress import open_progress_bar
from ..optimizers import EnsembleMuon
from ..training import train
from .architecture import (
    REGULARIZATIONS,
    EnsembleBuilder,
    EnsembleConfig,
    compute_outputs,
    take_snapshot,
)

_MIN_FOLD_COUNT = 5
# As fractions of a run. The first stages are short, because noisy datasets overfit early.
_STAGE_BOUNDARIES = np.linspace(0, 1, 11) ** 1.5
_PATIENCE = 3  # in stages
_MAX_VALIDATION_ROWS = 8192
_MAX_VALIDATION_OUTPUTS = 100_000
_WARMUP_FRACTION = 0.1
_WEIGHT_DECAY = 0.2


class TrainingData(NamedTuple):
    """Validated arrays, with one row each for every training row."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    times: np.ndarray | None


class Objective(NamedTuple):
    """What a model outputs, and the loss that it minimises."""

    initial_bias: np.ndarray
    activation: str
    loss_name: str  # of a class in keras.losses
    has_logits: bool


class FitResult(NamedTuple):
    """The model, and predictions for some training rows by the members that never saw them."""

    model: keras.Model
    history: keras.callbacks.History
    calibration_indices: np.ndarray
    calibration_outputs: np.ndarray


class _Stage(NamedTuple):
    """The state of a run after some of its epochs."""

    snapshot: list[np.ndarray]
    outputs: np.ndarray  # for the validation rows
    training_losses: list[float]  # of each epoch of this stage
    validation_loss: float


def assign_validation_rows(
    y: np.ndarray,
    member_count: int,
    rng: np.random.Generator,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """Choose the rows that each member is validated on instead of trained on.

    Parameters
    ----------
    y : numpy.ndarray
        Float targets, or integer class indices. Folds are stratified by it.
    member_count : int
        The size of the ensemble.
    rng : numpy.random.Generator
        Breaks ties.
    groups : numpy.ndarray, optional
        Rows with the same value validate the same member.
    times : numpy.ndarray, optional
        The latest fifth of the rows validate every member. Equal times stay together.

    Returns
    -------
    numpy.ndarray of bool, of shape (rows, members)
        True where the row validates the member.

    Examples
    --------
    >>> assign_validation_rows(np.zeros(5), 1, np.random.default_rng(0), times=np.arange(5)).ravel()
    array([False, False, False, False,  True])
    """
    if times is not None:
        ranks = np.unique(times, return_inverse=True)[1]
        if ranks.max() == 0:
            raise ValueError("times must have at least 2 distinct values; got 1.")
        last_training_rank = np.quantile(ranks, 1 - 1 / _MIN_FOLD_COUNT, method="lower")
        is_latest = ranks > min(last_training_rank, ranks.max() - 1)
        return np.tile(is_latest[:, None], member_count)
    codes = np.arange(len(y)) if groups is None else pd.factorize(groups, use_na_sentinel=False)[0]
    if codes.max() == 0:
        raise ValueError("groups must have at least 2 distinct values; got 1.")
    is_eligible = np.ones(len(y), bool)
    if y.dtype.kind == "i":
        # Holding out the only group of a class would validate a member on a class it never saw.
        is_eligible = pd.Series(codes).groupby(y).transform("nunique").to_numpy() > 1
        if not is_eligible.any():
            unit = "rows" if groups is None else "groups"
            raise ValueError(f"No class in y has 2 {unit}. For numbers, use table_regressor().")
    group_means = np.bincount(codes, y) / np.bincount(codes)
    order = np.lexsort([rng.random(len(group_means)), group_means])
    order = order[np.bincount(codes, is_eligible)[order] > 0]
    folds = np.full(len(group_means), -1)
    folds[order] = np.arange(len(order)) % max(member_count, _MIN_FOLD_COUNT)
    return (folds[codes, None] == np.arange(member_count)) & is_eligible[:, None]


def convert_outputs(outputs: np.ndarray, has_logits: bool) -> np.ndarray:
    """Return outputs in the form in which members are averaged: probabilities, not logits.

    Parameters
    ----------
    outputs : numpy.ndarray
        A model's outputs.
    has_logits : bool
        Whether the last axis holds logits.

    Returns
    -------
    numpy.ndarray
    """
    return softmax(outputs, axis=-1) if has_logits else outputs


def select_candidates(
    outputs: np.ndarray, compute_losses: Callable[[np.ndarray], np.ndarray], count: int
) -> list[int]:
    """Add, `count` times, the candidate that gives the mean of the selection the lowest loss.

    This is the ensemble selection of Caruana and others (2004). A candidate may be repeated.

    Parameters
    ----------
    outputs : numpy.ndarray
        The validation outputs of each candidate, on axis 0.
    compute_losses : callable
        Maps an array like `outputs` to one loss for each candidate.
    count : int
        The size of the selection.

    Returns
    -------
    list of int

    Examples
    --------
    >>> select_candidates(np.array([1.0, -2.0, 5.0]), np.square, 3)
    [0, 1, 0]
    """
    selected: list[int] = []
    for size in range(1, count + 1):
        means = (outputs[selected].sum(axis=0) + outputs) / size
        selected.append(int(np.argmin(compute_losses(means))))
    return selected


def fit_ensemble(
    data: TrainingData, objective: Objective, config: EnsembleConfig, seed: int
) -> FitResult:
    """Train every run, and merge the selected snapshots into one model.

    Parameters
    ----------
    data : TrainingData
        Scaled features, and scaled targets or class indices.
    objective : Objective
        The output layer and the loss.
    config : EnsembleConfig
        The hyperparameters.
    seed : int
        Determines the initial weights, the validation folds and the order of the rows.

    Returns
    -------
    FitResult
    """
    trainer = _Trainer(data, objective, config, seed)
    with open_progress_bar(len(REGULARIZATIONS), "run") as progress_bar:
        runs = []
        for run in range(len(REGULARIZATIONS)):
            runs.append(trainer.train_until_overfitted(run))
            progress_bar.update()
    candidates = [(run, stage) for run, stages in enumerate(runs) for stage in range(len(stages))]
    outputs = np.array([runs[run][stage].outputs for run, stage in candidates])
    indices = select_candidates(outputs, trainer.compute_losses, config.snapshot_count)
    selected = [candidates[index] for index in indices]
    model = trainer.builder.merge_snapshots([runs[run][stage].snapshot for run, stage in selected])
    calibration_outputs = trainer.predict_validation_rows(model, trainer.calibration_indices)
    if data.times is not None:
        # No member has seen the latest rows, which matter most: repeat the runs with them.
        snapshots = []
        for run in sorted({run for run, _ in selected}):
            stages = [stage for other_run, stage in selected if other_run == run]
            repeats = islice(trainer.train_stages(run, use_all_rows=True), max(stages) + 1)
            all_snapshots = [take_snapshot(repeat) for repeat, _ in repeats]
            snapshots += [all_snapshots[stage] for stage in stages]
        model = trainer.builder.merge_snapshots(snapshots)
    history = _build_history(runs[selected[0][0]])
    return FitResult(model, history, trainer.calibration_indices, calibration_outputs)


class _Trainer:
    """The data, validation folds and loss that all the runs of one fit share."""

    def __init__(
        self, data: TrainingData, objective: Objective, config: EnsembleConfig, seed: int
    ) -> None:
        self.objective, self.config = objective, config
        self.builder = EnsembleBuilder(data.X, objective.initial_bias, objective.activation, config)
        rng = np.random.default_rng(seed)
        self.seeds = rng.integers(2**31 - 1, size=len(REGULARIZATIONS)).tolist()
        is_validation = assign_validation_rows(
            data.y, config.ensemble_size, rng, data.groups, data.times
        )
        # Rows of weight 0 fill the last batch, so that folds of similar size share a compiled loop.
        padding = 0, config.padded_row_count - len(data.X)
        self.X, self.y, self.weights, self.is_validation = (
            np.pad(array, [padding] + [(0, 0)] * (array.ndim - 1))
            for array in (data.X, data.y, data.weights / data.weights.mean(), is_validation)
        )
        indices = rng.permutation(np.flatnonzero(is_validation.any(axis=1)))
        self.calibration_indices = indices[: _MAX_VALIDATION_OUTPUTS // len(objective.initial_bias)]
        self.monitored_indices = self.calibration_indices[:_MAX_VALIDATION_ROWS]

    def train_stages(
        self, run: int, use_all_rows: bool = False
    ) -> Iterator[tuple[keras.Model, list[float]]]:
        """Yield the model of a run after each stage, with the stage's training losses."""
        config, regularization = self.config, list(REGULARIZATIONS.values())[run]
        model = self.builder.build_run(regularization, self.seeds[run])
        model.compile(self._build_optimizer(), self._build_loss(), jit_compile=True)
        targets = np.tile(self.y[:, None, None], (1, config.ensemble_size, 1))
        # Each row has a weight for each member, which is 0 if it validates that member.
        weights = self.weights[:, None] * (~self.is_validation | use_all_rows)
        for epochs in np.diff(np.unique(np.round(config.epochs * _STAGE_BOUNDARIES))):
            # The model's L1 strength is a constant of the compiled loop. Dividing the rest of the
            # loss has the same effect, as the optimizer is invariant to the scale of the loss.
            history = train(
                model,
                self.X,
                targets,
                sample_weight=weights / regularization.l1,
                epochs=int(epochs),
                batch_size=config.batch_size,
                seed=self.seeds[run],
            )
            yield model, [loss * regularization.l1 for loss in history.history["loss"]]

    def train_until_overfitted(self, run: int) -> list[_Stage]:
        """Return the stages of a run, which ends `_PATIENCE` stages after its best."""
        stages: list[_Stage] = []
        for model, training_losses in self.train_stages(run):
            outputs = self.predict_validation_rows(model, self.monitored_indices)
            loss = self.compute_losses(outputs[None]).item()
            stages.append(_Stage(take_snapshot(model), outputs, training_losses, loss))
            if len(stages) - np.argmin([stage.validation_loss for stage in stages]) > _PATIENCE:
                break
        return stages

    def predict_validation_rows(self, model: keras.Model, indices: np.ndarray) -> np.ndarray:
        """Return each row's mean output over the members that were not trained on it."""
        outputs = compute_outputs(model, self.X[indices])
        outputs = convert_outputs(outputs, self.objective.has_logits)
        snapshot_count = outputs.shape[1] // self.config.ensemble_size
        is_validation = np.tile(self.is_validation[indices], snapshot_count)
        return outputs.mean(axis=1, where=is_validation[:, :, None])

    def compute_losses(self, outputs: np.ndarray) -> np.ndarray:
        """Return each candidate's mean loss, from outputs of shape (candidates, rows, outputs)."""
        targets = np.tile(self.y[self.monitored_indices, None], (len(outputs), 1, 1))
        outputs = np.log(outputs.clip(1e-30)) if self.objective.has_logits else outputs
        losses = self._build_loss(reduction=None)(targets, outputs).numpy()
        weights = self.weights[self.monitored_indices]
        return losses @ weights / (weights.sum() or 1)

    def _build_loss(self, **options: Any) -> keras.Loss:
        options |= {"from_logits": True} if self.objective.has_logits else {}
        return getattr(keras.losses, self.objective.loss_name)(**options)

    def _build_optimizer(self) -> keras.Optimizer:
        config = self.config
        step_count = config.epochs * config.padded_row_count // config.batch_size
        warmup_steps = max(1, int(_WARMUP_FRACTION * step_count))
        schedule = keras.optimizers.schedules.CosineDecay(
            0.0,
            max(1, step_count - warmup_steps),
            warmup_target=float(config.learning_rate),
            warmup_steps=warmup_steps,
        )
        return EnsembleMuon(schedule, weight_decay=_WEIGHT_DECAY, beta_2=0.99, name="optimizer")


def _build_history(stages: list[_Stage]) -> keras.callbacks.History:
    """Return a run's losses. Each epoch has the validation loss at the end of its stage."""
    history = keras.callbacks.History()
    history.history = {
        "loss": [loss for stage in stages for loss in stage.training_losses],
        "val_loss": [stage.validation_loss for stage in stages for _ in stage.training_losses],
    }
    history.epoch = list(range(len(history.history["loss"])))
    return history
