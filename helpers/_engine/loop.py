"""The training loop of lesson 05, written so that TensorFlow can compile all of it.

It calls the model's own `train_step` and `test_step`, so the arithmetic is Keras's.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

type Data = tuple[Any, ...]  # (x, y) or (x, y, sample_weight); each is a structure of tensors.
type Logs = dict[str, tf.Tensor]
type LogShapes = dict[str, tuple[int, ...]]

# Compiled code needs static shapes, so each call writes its logs to a buffer of fixed size, and
# returns while there is still room for one more epoch's.
_BUFFER_SIZE = 4096
_MAX_LOG_SIZE = 1024


class LoopConfig(NamedTuple):
    """The settings that are constants of the traced graph."""

    batch_size: int
    validation_batch_size: int
    monitor: str | None  # None: no early stopping.
    maximize: bool
    has_default_step: bool  # If so, a step's logs are exactly the model's metrics.


class LoopState(NamedTuple):
    """The progress of a run, which each call of the loop passes to the next."""

    epoch: Any
    batch: Any
    stopped: Any
    best_score: Any
    epochs_since_best: Any
    best_weights: list[Any]


class LoopLimits(NamedTuple):
    """The conditions on which one call of the loop returns."""

    last_epoch: Any
    max_steps: Any
    patience: Any
    min_delta: Any


class LoopArguments(NamedTuple):
    """The arguments of one call of `TrainingLoop`."""

    data: Data
    validation: Data
    orders: tf.Tensor  # A permutation of the row indices for each epoch of a block.
    state: LoopState
    limits: LoopLimits


def count_rows(data: Data) -> int:
    """Return the size of the first axis, which all arrays in `data` share."""
    return tf.nest.flatten(data)[0].shape[0]


def parse_logs(values: np.ndarray, log_shapes: LogShapes) -> dict[str, list[Any]]:
    """Split the used part of a log buffer into one list for each metric, with an item an epoch."""
    if not values.size:
        return {}
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in log_shapes.values()])
    columns = np.split(values.reshape(-1, ends[-1]), ends[:-1], axis=1)
    return {
        name: column.reshape(-1, *shape).tolist()
        for (name, shape), column in zip(log_shapes.items(), columns, strict=True)
    }


@dataclass
class TrainingLoop:
    """Trains until a limit is reached. Tracing or running it fills `log_shapes`."""

    model: keras.Model
    config: LoopConfig
    log_shapes: LogShapes = field(default_factory=dict)

    def __call__(
        self, data: Data, validation: Data, orders: tf.Tensor, state: LoopState, limits: LoopLimits
    ) -> tuple[LoopState, tf.Tensor, tf.Tensor]:
        """Return the new state, the log buffer, and the number of values used at its end."""
        size, row_count = self.config.batch_size, count_rows(data)
        # The last batch is run separately, because its size may differ and its logs are needed.
        looped_batches = (row_count - 1) // size
        if looped_batches and self.config.has_default_step and row_count % size == 0:
            looped_batches += 1
        remainder = row_count - looped_batches * size
        train_step = self.model.train_step
        if looped_batches and remainder and self.config.has_default_step and self.model.jit_compile:
            # One trace serves both batch sizes, because XLA specialises each call to its shapes.
            specs = tf.nest.map_structure(_get_batch_spec, data)
            train_step = tf.function(train_step, input_signature=[specs], autograph=False)

        def should_continue(state: LoopState, buffer: Any, used: Any, steps_left: Any) -> Any:
            has_room = used <= _BUFFER_SIZE - _MAX_LOG_SIZE
            return ~state.stopped & (state.epoch < limits.last_epoch) & (steps_left > 0) & has_room

        def run_epoch(state: LoopState, buffer: Any, used: Any, steps_left: Any) -> Any:
            def run_step(start: Any, count: int) -> Logs:
                if not looped_batches:
                    return train_step(data)
                order = tf.slice(orders, [state.epoch % orders.shape[0], start], [1, count])
                return train_step(_gather_rows(data, tf.reshape(order, [count])))

            def finish_epoch() -> Any:
                last_logs = run_step(looped_batches * size, remainder) if remainder else None
                logs = self._collect_logs(last_logs) | self._run_validation(validation)
                values = self._flatten_logs(logs)
                new_buffer = tf.concat([buffer[values.shape[0] :], values], axis=0)
                new_state = self._update_early_stopping(state, logs, limits)
                return new_state, new_buffer, used + values.shape[0]

            if not looped_batches:
                return *finish_epoch(), steps_left - 1
            # A long epoch spans several calls, so that an interrupt takes effect promptly.
            stop = tf.minimum(looped_batches, state.batch + steps_left)
            _run_for_range(lambda index: run_step(index * size, size), state.batch, stop)
            paused = state._replace(batch=stop), buffer, used
            result = tf.cond(stop == looped_batches, finish_epoch, lambda: paused)
            return *result, steps_left - (stop - state.batch) - 1

        initial = state, tf.zeros(_BUFFER_SIZE), tf.constant(0), limits.max_steps
        return tuple(tf.while_loop(should_continue, run_epoch, initial, parallel_iterations=1)[:3])

    def _run_validation(self, validation: Data) -> Logs:
        if not validation:
            return {}
        size = self.config.validation_batch_size

        def run_step(index: tf.Tensor) -> None:
            self.model.test_step(_gather_rows(validation, index * size + tf.range(size)))

        if looped_batches := (count_rows(validation) - 1) // size:
            _run_for_range(run_step, 0, looped_batches)
            validation = tf.nest.map_structure(lambda x: x[looped_batches * size :], validation)
        logs = self._collect_logs(self.model.test_step(validation))
        return {f"val_{name}": value for name, value in logs.items()}

    def _collect_logs(self, last_logs: Logs | None) -> Logs:
        """Read the metrics of the pass that just ended, as `fit` does, and reset them."""
        logs = self.model.get_metrics_result()
        self.model.reset_metrics()
        if last_logs is not None and set(logs) != set(last_logs):
            logs = last_logs
        return dict(sorted(logs.items()))

    def _flatten_logs(self, logs: Logs) -> tf.Tensor:
        values = {name: tf.cast(value, "float32") for name, value in logs.items()}
        self.log_shapes.update({name: tuple(value.shape) for name, value in values.items()})
        flat = tf.concat([tf.reshape(value, [-1]) for value in values.values()], axis=0)
        if flat.shape[0] > _MAX_LOG_SIZE:
            raise ValueError(
                f"train logs at most {_MAX_LOG_SIZE} metric values for each epoch; "
                f"got {flat.shape[0]}. Use model.fit."
            )
        return flat

    def _update_early_stopping(self, state: LoopState, logs: Logs, limits: LoopLimits) -> LoopState:
        """End an epoch: record a new best score, and stop on divergence or after `patience`."""
        diverged = ~tf.math.is_finite(tf.cast(logs.get("loss", 0.0), "float32"))
        state = state._replace(epoch=state.epoch + 1, batch=tf.constant(0), stopped=diverged)
        if self.config.monitor is None:
            return state
        score = tf.cast(logs[self.config.monitor], "float32") * (-1 if self.config.maximize else 1)
        improved = score + limits.min_delta < state.best_score
        wait = tf.where(improved, 0, state.epochs_since_best + 1)
        pairs = zip(self.model.weights, state.best_weights, strict=True)
        return state._replace(
            stopped=diverged | (~improved & (wait >= limits.patience) & (state.epoch > 1)),
            best_score=tf.where(improved, score, state.best_score),
            epochs_since_best=wait,
            best_weights=[tf.where(improved, weight.value, best) for weight, best in pairs],
        )


def _get_batch_spec(array: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec([None, *array.shape[1:]], array.dtype)


def _gather_rows(data: Data, indices: tf.Tensor) -> Data:
    return tf.nest.map_structure(lambda x: tf.gather(x, indices), data)


def _run_for_range(action: Callable[[tf.Tensor], Any], start: Any, stop: Any) -> None:
    def run_body(index: tf.Tensor) -> list[tf.Tensor]:
        action(index)
        return [index + 1]

    tf.while_loop(lambda index: index < stop, run_body, [start], parallel_iterations=1)
