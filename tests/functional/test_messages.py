"""A wrong shape, dtype or setting is refused with a message that says which."""

import pytest
import torch
from torch import ones

from lenet import functional as LF
from lenet import nn
from lenet.checking.calls import differentiable
from lenet.checking.cases import LABELS, TABLE
from lenet.models import LeNet5
from tests.functional.parity import every_case

MAPS = ones(2, 3, 6, 6)

# The function, its arguments, and the positions of those whose shapes must be in the message.
WRONG_SHAPES = [
    (LF.linear, [ones(2, 5), ones(4, 6)], [0, 1]),
    (LF.linear, [ones(2, 5), ones(5)], [0, 1]),
    (LF.linear, [ones(2, 5), ones(4, 5), ones(1)], [1, 2]),
    (LF.conv2d, [MAPS, ones(4, 2, 3, 3)], [0, 1]),
    (LF.conv2d, [MAPS[0], ones(4, 3, 3, 3)], [0, 1]),
    (LF.conv2d, [MAPS, ones(4, 3, 3, 7)], [0, 1]),
    (LF.conv2d, [MAPS, ones(4, 3, 3, 3), ones(3)], [1, 2]),
    (LF.sparse_conv2d, [MAPS[:, :2], ones(7, 3, 3), None, TABLE], [0, 3]),
    (LF.sparse_conv2d, [MAPS, ones(6, 3, 3), None, TABLE], [1, 3]),
    (LF.sparse_conv2d, [MAPS, ones(4, 3, 3, 3), None, TABLE], [1, 3]),
    (LF.sparse_conv2d, [MAPS, ones(7, 7, 3), None, TABLE], [0, 1]),
    (LF.sparse_conv2d, [MAPS, ones(7, 3, 3), ones(7), TABLE], [2]),
    (LF.max_pool2d, [MAPS, 7], [0]),
    (LF.avg_pool2d, [MAPS[0], 2], [0]),
    (LF.subsample, [MAPS, ones(1), ones(3)], [0, 1, 2]),
    (LF.subsample, [MAPS[..., :1], ones(3), ones(3)], [0]),
    (LF.batch_norm, [MAPS, ones(3), ones(1)], [0, 2]),
    (LF.local_response_norm, [ones(2, 3), 3], [0]),
    (LF.dropout, [MAPS, 0.5, True, False, TABLE], [0, 4]),
    (LF.rbf, [ones(2, 84), ones(10, 1)], [0, 1]),
    (LF.add, [ones(2, 3), ones(2, 1)], [0, 1]),
    (LF.pad2d, [ones(6, 6), 1, 0.0], [0]),
    (LF.repeat_maps, [ones(6, 6), 2], [0]),
    (LF.squared_error, [ones(3, 1), ones(3)], [0, 1]),
    (LF.sigmoid_cross_entropy, [ones(3, 4), ones(4)], [0, 1]),
    (LF.perceptron_loss, [ones(3, 1), ones(3)], [0, 1]),
    (LF.softmax_cross_entropy, [ones(4, 4), LABELS], [0, 1]),
    (LF.rbf_mse_loss, [ones(3, 4), LABELS[:, None]], [0, 1]),
    (LF.rbf_map_loss, [ones(4), LABELS], [0, 1]),
]


@pytest.mark.parametrize(("function", "arguments", "named"), WRONG_SHAPES)
def test_a_wrong_shape_names_the_layer_and_the_shapes(function, arguments, named):
    with pytest.raises(ValueError, match=f"^{function.__name__}: expected") as refusal:
        function(*arguments)
    for position in named:
        assert str(tuple(arguments[position].shape)) in str(refusal.value)


@every_case
def test_integers_are_refused(case):
    x, *others = case.example()
    with pytest.raises(TypeError, match=f"^{case.ours.__name__}: .*torch.uint8"):
        case.ours(x.to(torch.uint8), *others)


@every_case
def test_mixed_dtypes_name_the_layer_and_every_tensor(case):
    x, *others = case.example()
    for other in differentiable(others):
        with pytest.raises(TypeError, match=f"^{case.ours.__name__}: ") as refusal:
            case.ours(x.float(), *others)
        assert f"{tuple(x.shape)} of torch.float32" in str(refusal.value)
        assert f"{tuple(other.shape)} of torch.float64" in str(refusal.value)
    if not differentiable(others):
        assert case.ours(x.float(), *others).dtype == torch.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LF.conv2d(MAPS, MAPS, stride=0), "conv2d: stride .* not 0"),
        (lambda: LF.conv2d(MAPS, MAPS, padding=-1), "conv2d: padding .* not -1"),
        (lambda: LF.conv2d(MAPS, MAPS, padding="full"), "conv2d: padding .* not 'full'"),
        (lambda: nn.Conv2d(1, 6, 3, 2, "same"), "Conv2d: padding='same' needs a stride of 1"),
        (lambda: nn.MaxPool2d(3, 2, 2), "MaxPool2d: padding must be at most half"),
        (lambda: nn.AvgPool2d(3, 0), "AvgPool2d: stride .* not 0"),
        (lambda: nn.Dropout(1.5), "Dropout: p must be between 0 and 1"),
        (lambda: LF.dropout(MAPS, -0.1, False), "dropout: p must be between 0 and 1"),
        (lambda: LF.batch_norm(MAPS, None, None), "batch_norm: outside training, give"),
        (lambda: LF.local_response_norm(MAPS, 0), "local_response_norm: size"),
        (lambda: nn.BatchNorm1d(3)(MAPS), r"BatchNorm1d: .*\(2, 3, 6, 6\)"),
        (lambda: nn.BatchNorm1d(3)(ones(1, 3)), "more than one value for each map"),
        (lambda: LF.max_pool2d(MAPS, (2, 2, 2)), "max_pool2d: kernel_size"),
        (lambda: LF.avg_pool2d(MAPS, 1.5), "avg_pool2d: kernel_size"),
        (lambda: LF.sparse_conv2d(MAPS, ones(7, 3, 3), None, TABLE.int()), "table of torch.bool"),
        (lambda: LF.rbf_mse_loss(ones(3, 4), LABELS.float()), "labels of torch.int64"),
        (lambda: LF.rbf_map_loss(ones(3, 4), LABELS, temperature=0), "temperature must be"),
        (lambda: LF.perceptron_loss(ones(3), ones(3), margin=0), "margin must be positive"),
        (lambda: nn.Conv2d(1, 6, 0), "Conv2d: kernel_size"),
        (lambda: nn.SparseConv2d(TABLE.float(), 5), "SparseConv2d: .*table .*torch.bool"),
        (lambda: nn.SparseConv2d(TABLE[0], 5), r"SparseConv2d: .*table .*\(3,\)"),
        (lambda: LeNet5(pooling="mean"), "pooling is subsample, average or max"),
        (lambda: LeNet5(output="softmax"), "output is fixed_rbf"),
        (lambda: LeNet5()(ones(1, 1, 28, 28)), r"conv2d: .*\(1, 16, 4, 4\).*\(120, 16, 5, 5\)"),
    ],
)
def test_a_wrong_setting_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("loss", [LF.softmax_cross_entropy, LF.rbf_mse_loss, LF.rbf_map_loss])
@pytest.mark.parametrize("label", [-2, 4])
def test_a_label_out_of_range_raises(loss, label):
    with pytest.raises(RuntimeError, match="out of bounds"):
        loss(ones(1, 4), torch.tensor([label]))
