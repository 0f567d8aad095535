import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from lenet.models import LeNet5, LineReader, SweptLeNet5, checkpoint
from lenet.reading.line_sets import TEST, made_up
from lenet.reading.synthetic.lines import any_line
from tests.functional.parity import nodes

both = pytest.mark.parametrize("network", [LineReader, SweptLeNet5])


@both
@pytest.mark.parametrize("width", [16, 61, 64])
def test_there_are_penalties_for_each_class_and_the_blank_at_each_position(network, width):
    model = network(list("abc"))
    assert model(torch.rand(2, 1, 32, width)).shape == (2, width // model.stride, 4)


@both
def test_only_reshapes_are_left_to_autograd(network):
    y = network()(torch.rand(2, 1, 32, 40))
    stock = {type(node).__name__ for node in nodes(y) if not hasattr(node, "_forward_cls")}
    moves = {f"{name}Backward0" for name in ("View", "UnsafeView", "Transpose", "Clone")}
    assert stock <= {"AccumulateGrad", *moves}


def test_each_position_of_the_swept_lenet5_is_lenet5_on_that_window():
    single, swept = LeNet5(), SweptLeNet5()
    for theirs, ours in zip(single.parameters(), swept.parameters(), strict=True):
        ours.data.copy_(theirs.view_as(ours))
    x = torch.rand(2, 1, 32, 64)
    for position in (4, 9):
        left = 4 * position + 2 - 16
        assert_close(16 * swept(x)[:, position, :10], single(x[..., left : left + 32]))


@torch.no_grad()
def test_the_bundled_reader_reads_new_lines_and_black_padding_changes_no_sure_reading():
    model = checkpoint.load(checkpoint.BUNDLED / "lines")

    def read(strip, padding):
        y = model(F.pad(torch.from_numpy(strip) / 255, (0, padding))[None, None])[0]
        path = y.argmin(1).unique_consecutive().tolist()
        sure = (-y).softmax(1).amax(1).min() > 0.8
        return "".join((*model.classes, "")[c] for c in path), sure

    strips, texts = zip(*made_up(any_line, 100, TEST), strict=True)
    readings = [read(strip, 0) for strip in strips]
    assert sum(found == text for (found, _), text in zip(readings, texts, strict=True)) > 55
    sure = [(strip, found) for strip, (found, sure) in zip(strips, readings, strict=True) if sure]
    assert len(sure) > 10
    assert all(read(strip, 200)[0] == found for strip, found in sure)
