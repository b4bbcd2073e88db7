"""Inspect a model once, to decide which optimisations `train` may apply to it.

Every decision is made from an allow-list. A model with any other component is traced afresh and
gets exactly the batches that `fit` would give it.
"""

import enum
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers

from .keras_internals import get_optimizer_bindings

# During training, the output of these layers for one row depends on that row alone.
_ROW_WISE_LAYERS = {
    *(layers.InputLayer, layers.Dense, layers.EinsumDense, layers.Embedding, layers.Rescaling),
    *(layers.Activation, layers.ReLU, layers.LeakyReLU, layers.PReLU, layers.ELU, layers.Softmax),
    *(layers.Concatenate, layers.Add, layers.Subtract, layers.Multiply, layers.Average),
    *(layers.Flatten, layers.Reshape, layers.Identity, layers.LayerNormalization),
}
# These are row-wise at inference only. In training they use batch statistics or random masks.
_BATCH_WISE_LAYERS = {
    *(layers.BatchNormalization, layers.Dropout, layers.AlphaDropout),
    *(layers.GaussianNoise, layers.GaussianDropout),
}
_OWN_MODULES = {"helpers.layers", "helpers.optimizers"}
_ARITHMETIC_OPERATIONS = {"Add", "Subtract", "Multiply", "Divide", "TrueDivide"}
# Any class or function that one of these modules exports is known. A subclass is not.
_KNOWN_MODULES = (
    *(keras.activations, keras.constraints, keras.regularizers),
    *(keras.losses, keras.metrics, keras.optimizers),
)
# The mean of a value for each row, so independent of the batch size and linear in sample weights.
_ROW_MEAN_LOSSES = {
    *(keras.losses.binary_crossentropy, keras.losses.categorical_crossentropy),
    *(keras.losses.sparse_categorical_crossentropy, keras.losses.poisson, keras.losses.huber),
    *(keras.losses.mean_squared_error, keras.losses.mean_absolute_error),
}
# Attributes and config keys that a trace cannot depend on. A seed is held in a variable.
_UNTRACED_SETTINGS = {"name", "seed", "build", "build_config", "shared_object_id", "history"} | {
    *("train_function", "test_function", "predict_function", "stop_training", "stop_evaluating"),
    *("stop_predicting", "call_signature_parameters", "output_names"),
}
# The variables' shapes hold the same information, and the cache compares those separately.
_UNTRACED_SETTINGS |= {"units", "kernel_shape"}
# Rescaling's reference to the backend, and labels that EinsumDense derives from its equation.
_UNTRACED_SETTINGS |= {"backend", "einsum_axes"}
# These never read the width of a layer while they are traced.
_ELEMENTWISE_ACTIVATIONS = {"linear", "relu", "leaky_relu", "elu", "selu", "gelu", "silu", "tanh"}
_ELEMENTWISE_CLASSES = {"SGD", "RMSprop", "Adam", "AdamW", "L1", "L2", "L1L2"}
_LAYER_REFERENCES = ("keras_history", "input_layers", "output_layers")


class ModelProperties(NamedTuple):
    """What `train` may do with a model. The defaults are safe for any model."""

    # With equal variable shapes, equal keys give equal traces. None: an unknown component.
    cache_key: str | None = None
    supports_dynamic_widths: bool = False
    can_merge_validation_batches: bool = False
    can_pad_validation_set: bool = False
    can_pad_training_set: bool = False


class _UnknownComponent(Exception):
    """A component or setting is not on the allow-list."""


def list_variables(model: keras.Model) -> list[keras.Variable]:
    """Return every variable that a training step may read or write, in a fixed order."""
    return [*model.variables, *model.optimizer.variables, *model.metrics_variables]


def is_known(component: Any) -> bool:
    """Return whether a name, function or object is one that Keras itself provides."""
    if isinstance(component, str):
        return True
    definition = component if inspect.isfunction(component) else type(component)
    # MeanMetricWrapper hides an arbitrary function in a private attribute.
    return definition is not keras.metrics.MeanMetricWrapper and any(
        getattr(module, definition.__name__, None) is definition for module in _KNOWN_MODULES
    )


def inspect_model(model: keras.Model) -> ModelProperties:
    """Return the properties of a compiled model whose variables have all been built."""
    if model.run_eagerly:
        return ModelProperties()
    describer = _Describer(list_variables(model))
    try:
        loss = keras.tree.map_structure(_resolve_loss, model.loss)
        metrics = [
            each for metric in model.metrics for each in getattr(metric, "metrics", [metric])
        ]
        description = [
            describer.describe([model, loss, metrics]),
            [describer.describe_variable(variable) for variable in describer.variables],
            [metric.name for metric in metrics],
            _get_optimizer_settings(model),
            # Configs hold the layer graph, and the settings that Keras keeps in private attributes.
            [_normalize_config(each.get_config()) for each in [model, *metrics]],
            _get_compile_settings(model, loss),
            (keras.config.floatx(), keras.config.epsilon()),
        ]
    except _UnknownComponent, NotImplementedError:  # A custom schedule need not have a config.
        return ModelProperties()

    cache_key = repr(description)
    can_merge = (
        _is_row_mean(loss)
        and all(map(_is_row_wise_at_inference, describer.components))
        and "'training': True" not in cache_key  # A layer that is always called in training mode.
    )
    # Unweighted metrics would count the padding.
    can_pad = can_merge and len(metrics) == 1 and len(model.output_shape) == 2
    is_batch_wise = any(type(each) in _BATCH_WISE_LAYERS for each in describer.components)
    return ModelProperties(
        cache_key=cache_key,
        supports_dynamic_widths=can_pad and _is_elementwise_stack(model, describer.components),
        can_merge_validation_batches=can_merge,
        can_pad_validation_set=can_pad,
        can_pad_training_set=can_pad and not is_batch_wise,
    )


class _Describer:
    """Describes objects by their class and public attributes, which a config may not reflect."""

    def __init__(self, variables: list[keras.Variable]) -> None:
        self.variables = variables
        self.components: list[Any] = []
        self._indices = {id(variable): index for index, variable in enumerate(variables)}

    def describe(self, value: Any) -> Any:
        match value:
            case None | bool() | int() | float() | str() | np.number() | enum.Enum():
                return value
            case _ if id(value) in self._indices:
                return "reference", self._indices[id(value)]
            case list() | tuple() if _is_index_list(value):
                return list(value)
            case list() | tuple():
                return [self.describe(item) for item in value]
            case Mapping():
                return {key: self.describe(item) for key, item in value.items()}
            case keras.random.SeedGenerator():
                return self.describe(value.state)
            case _ if inspect.isfunction(value) and is_known(value):
                return value
            case _ if _is_known_operation(value) or is_known(value):
                return self._describe_component(value)
        raise _UnknownComponent

    def describe_variable(self, variable: keras.Variable) -> Any:
        flags = variable.trainable, variable.value.trainable, variable.overwrite_with_gradient
        hooks = self.describe([variable.constraint, variable.regularizer])
        return variable.dtype, flags, hooks

    def _describe_component(self, component: Any) -> Any:
        self._indices[id(component)] = len(self._indices)
        self.components.append(component)
        settings = {
            name: value
            for name, value in sorted(vars(component).items())
            if not name.startswith("_") and _is_traced_setting(name)
        }
        if isinstance(component, keras.Layer):
            settings["properties"] = [
                component.dtype_policy.name,
                component.trainable,
                component.variables,
                getattr(component, "operations", None) or getattr(component, "layers", None),
            ]
        return id(type(component)), self.describe(settings)


def _is_index_list(values: Sequence[Any]) -> bool:
    """Return whether all values are integers. A layer may hold hundreds, too many to visit."""
    return set(map(type, values)) == {int}


def _is_traced_setting(name: str) -> bool:
    return name not in _UNTRACED_SETTINGS and not name.endswith("_initializer")


def _is_known_operation(value: Any) -> bool:
    cls = type(value)
    if cls in _ROW_WISE_LAYERS or cls in _BATCH_WISE_LAYERS or cls.__module__ in _OWN_MODULES:
        return True
    # Keras does not export the classes of a Functional model and of an operator such as `x + y`.
    names = (
        {"Sequential", "Functional"} if isinstance(value, keras.Layer) else _ARITHMETIC_OPERATIONS
    )
    return cls.__module__.startswith("keras.") and cls.__name__ in names


def _resolve_loss(loss: Any) -> Any:
    try:
        return keras.losses.get(loss) if isinstance(loss, str) else loss
    except ValueError:  # An alias such as "crossentropy", which depends on the targets' shape.
        raise _UnknownComponent from None


def _get_optimizer_settings(model: keras.Model) -> Any:
    optimizer = model.optimizer
    if any(map(inspect.isroutine, vars(optimizer).values())):  # A function as the learning rate.
        raise _UnknownComponent
    config = optimizer.get_config()
    if "learning_rate" not in config:  # A wrapper, such as LossScaleOptimizer.
        raise _UnknownComponent
    if isinstance(config["learning_rate"], float):  # Held in a variable, unlike a schedule.
        del config["learning_rate"]
    try:
        bindings = get_optimizer_bindings(optimizer, model.trainable_variables)
    except KeyError:  # Tracing will raise Keras's own error.
        raise _UnknownComponent from None
    return _normalize_config(config), bindings


def _get_compile_settings(model: keras.Model, loss: Any) -> Any:
    settings = {
        key: value for key, value in model.get_compile_config().items() if key != "optimizer"
    }
    # Output names select the entries of a dict. With several outputs they also name the logs.
    uses_names = any(isinstance(v, Mapping) and "class_name" not in v for v in settings.values())
    names = getattr(model, "output_names", None)
    # The compile config is a snapshot, so read the loss objects again.
    losses = [each for each in keras.tree.flatten(loss) if isinstance(each, keras.Loss)]
    return (
        _normalize_config(settings),
        [(_normalize_config(each.get_config()), each.dtype) for each in losses],
        names if uses_names or len(model.outputs) > 1 else None,
    )


def _normalize_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the settings that cannot affect a trace, and replace layer names by indices."""
    indices = {entry.get("name"): index for index, entry in enumerate(config.get("layers", ()))}

    def normalize(value: Any, is_reference: bool) -> Any:
        if isinstance(value, list | tuple):
            if _is_index_list(value):
                return list(value)
            return [normalize(item, is_reference) for item in value]
        if not isinstance(value, Mapping):
            return indices.get(value, value) if is_reference and isinstance(value, str) else value
        if "module" in value and "class_name" in value:
            return normalize_object(value)
        return {k: normalize(v, is_reference or k in _LAYER_REFERENCES) for k, v in value.items()}

    def normalize_object(entry: Mapping[str, Any]) -> Any:
        module, inner = entry["module"] or "", entry["config"]
        if module.partition(".")[0] != "keras" and module not in _OWN_MODULES:
            raise _UnknownComponent
        inner = _normalize_config(inner) if isinstance(inner, Mapping) else inner
        return module, entry["class_name"], inner, normalize(entry.get("inbound_nodes"), False)

    return normalize({key: v for key, v in config.items() if _is_traced_setting(key)}, False)


def _is_row_mean(loss: Any) -> bool:
    if not isinstance(loss, keras.Loss):
        return inspect.isfunction(loss) and loss in _ROW_MEAN_LOSSES
    is_mean = loss.reduction in ("sum_over_batch_size", "mean")
    return is_mean and getattr(loss, "fn", None) in _ROW_MEAN_LOSSES


def _is_elementwise_stack(model: keras.Model, components: list[Any]) -> bool:
    """Return whether `model` is a stack of Dense layers whose trace would hold no hidden width."""
    updaters = keras.Optimizer | keras.Regularizer | keras.constraints.Constraint
    return (
        type(model) is keras.Sequential
        and len(model.layers) > 1
        and all(type(layer) is layers.Dense for layer in model.layers)
        and all(
            getattr(each.activation, "__name__", None) in _ELEMENTWISE_ACTIVATIONS
            for each in model.layers[:-1]
        )
        and inspect.isfunction(model.layers[-1].activation)
        and not any(layer.lora_enabled or layer.quantization_mode for layer in model.layers)
        and {type(c).__name__ for c in components if isinstance(c, updaters)}
        <= _ELEMENTWISE_CLASSES
        and not (model.optimizer.use_ema or model.optimizer.gradient_accumulation_steps)
    )


def _is_row_wise_at_inference(component: Any) -> bool:
    """Return False for a setting that masks rows, or that reduces over the batch axis."""
    is_scorer = isinstance(component, keras.Loss | keras.Metric)
    settings = component.get_config() if is_scorer else vars(component)
    return (
        not settings.get("activity_regularizer")
        and not settings.get("mask_zero")
        and settings.get("ignore_class") is None
        and settings.get("axis", -1) in (-1, 1, [-1], [1])
    )
