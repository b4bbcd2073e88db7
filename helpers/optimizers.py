"""The optimizer of the default pipeline."""

from typing import Any

import keras
from keras import ops

# From Jordan and others, "Muon: An optimizer for hidden layers in neural networks" (2024).
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315
_NEWTON_SCHULZ_STEPS = 3
# The typical size of an Adam update, so that both rules can share one learning rate.
_UPDATE_RMS = 0.2
_MUON_VARIABLE_PATH = "hidden_1/kernel"


class EnsembleMuon(keras.optimizers.AdamW):
    """Muon for each member's first kernel, and AdamW for every other variable.

    Muon orthogonalises the momentum, so correlated inputs do not slow training down.
    `keras.optimizers.Muon` applies only to two-dimensional kernels; this one, of the layer
    "hidden_1", has the shape (inputs, members, units).
    The arguments are those of `keras.optimizers.AdamW`.

    Examples
    --------
    >>> EnsembleMuon(0.01, weight_decay=0.2).weight_decay
    0.2
    """

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self._muon_momentums = {
            index: self.add_variable_from_reference(variable, "muon_momentum")
            for index, variable in enumerate(variables)
            if variable.path.endswith(_MUON_VARIABLE_PATH)
        }

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        momentum = self._muon_momentums.get(self._get_variable_index(variable))
        if momentum is None:
            super().update_step(gradient, variable, learning_rate)
            return
        self.assign(momentum, self.beta_1 * momentum + gradient)
        nesterov = ops.transpose(self.beta_1 * momentum + gradient, (1, 0, 2))
        update = ops.transpose(orthogonalize_matrices(nesterov), (1, 0, 2))
        scale = _UPDATE_RMS * max(variable.shape[0], variable.shape[2]) ** 0.5
        self.assign_sub(variable, learning_rate * scale * update)


def orthogonalize_matrices(matrices: Any) -> Any:
    """Move the singular values of each matrix towards 1, by Newton-Schulz iteration.

    Parameters
    ----------
    matrices : tensor of shape (matrices, rows, columns)
        A matrix of zeros stays zero.

    Returns
    -------
    tensor
        Of the same shape, with the same singular vectors.

    Examples
    --------
    >>> orthogonalize_matrices(ops.array([[[10.0, 0], [0, 1]]])).numpy().round().tolist()
    [[[1.0, 0.0], [0.0, 1.0]]]
    """
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    # Iterating on the Gram matrix multiplies by the tall input twice in all, not twice a step.
    gram = ops.einsum("mri,mrj->mij", matrices, matrices)
    identity = ops.eye(gram.shape[-1])
    squared_norm = ops.sum(gram * identity, (1, 2), keepdims=True) + 1e-24
    gram, product = gram / squared_norm, None
    for _ in range(_NEWTON_SCHULZ_STEPS):
        factor = a * identity + b * gram + c * gram @ gram
        gram = factor @ gram @ factor
        product = factor if product is None else product @ factor
    return matrices @ (product * ops.rsqrt(squared_norm))
