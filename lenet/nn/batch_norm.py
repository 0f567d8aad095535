from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from lenet import functional as LF
from lenet.functional._checks import check_shapes


class BatchNorm(_BatchNorm):
    """torch's base class holds the parameters and running statistics, under the usual names.

    Tools that look for batch normalisation, such as `swa_utils.update_bn`, know it by that class.
    """

    axes: tuple[int, ...]  # how many the input may have

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, x: Tensor) -> Tensor:
        rule = f"an input (N, features, ...) with a number of axes in {self.axes}"
        check_shapes(type(self).__name__, x.dim() in self.axes, rule, input=x)
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = var = None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if momentum is None:  # the plain average of all batches so far
                momentum = 1 / int(self.num_batches_tracked)
        training = self.training or mean is None
        return LF.batch_norm(
            x, mean, var, self.weight, self.bias, training, momentum or 0.0, self.eps
        )


class BatchNorm1d(BatchNorm):
    axes = (2, 3)


class BatchNorm2d(BatchNorm):
    axes = (4,)
