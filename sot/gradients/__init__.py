"""`sot.grad` and its like. This package is traced together with the function that it differentiates."""

from sot.gradients.custom import custom_vjp, stop_gradient
from sot.gradients.transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp

__all__ = ["custom_vjp", "grad", "hessian", "jacobian", "jvp", "stop_gradient", "value_and_grad", "vjp"]
