import torch

from lenet.kernels.operations.updates import SMALLEST_NORMAL, Table


def test_moments_that_would_be_subnormal_become_zero():
    m = SMALLEST_NORMAL * torch.tensor([1, -1.5, 2, -4, 0.5, torch.nan]).repeat(7)
    v, expected = m.abs(), SMALLEST_NORMAL * torch.tensor([0, 0, 1, -2, 0, torch.nan]).repeat(7)
    Table([(torch.ones(42), torch.zeros(42), m, v)]).adamw(1.0, 0.1, 1e-8, 0.5, 0.5)
    torch.testing.assert_close((m, v), (expected, expected.abs()), rtol=0, atol=0, equal_nan=True)
