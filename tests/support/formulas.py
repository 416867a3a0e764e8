import torch


def assert_same_function(found, expected, inputs):
    """Equal values, and equal gradients of a random mixture of them."""
    torch.testing.assert_close(found, expected, **_tolerance(expected, {}))
    mixture = torch.randn_like(found)
    gradients = (torch.autograd.grad(values, inputs, mixture) for values in (found, expected))
    for one, other in zip(*gradients, strict=True):
        torch.testing.assert_close(one, other, **_tolerance(other, {"atol": 1e-4, "rtol": 1e-4}))


def _tolerance(expected, on_cpu):
    """A GPU multiplies fp32 as TF32."""
    return {"atol": 5e-3 * expected.abs().max().item(), "rtol": 0} if expected.is_cuda else on_cpu
