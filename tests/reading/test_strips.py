import numpy as np
import pytest
import torch

from lenet.data.distortion import Distortion
from lenet.models import LineReader
from lenet.reading.distortion import LineInputs, draw_line_warps, padded_width
from lenet.reading.strips import Lines


def noise(widths, texts=None):
    rng = np.random.default_rng(0)
    strips = [rng.integers(1, 256, (32, width), dtype=np.uint8) for width in widths]
    return strips, Lines.of(zip(strips, texts or [""] * len(strips), strict=True), "ab")


def shown(lines, limits):
    warps = draw_line_warps(lines.pictures.widths, limits, torch.Generator().manual_seed(0))
    inputs = LineInputs(lines.pictures, LineReader.retina, torch.float32)
    return 255 * inputs(torch.arange(len(lines)), warps)[:, 0]


def test_lines_keep_their_strips_and_texts():
    strips, lines = noise([17, 40, 23], ["ab", "", "bxa"])
    some = lines[torch.tensor([2, 0])]
    assert some.texts() == [[1, 2, 0], [0, 1]]
    pictures = some.pictures.pictures(20)[:, 0].numpy()
    assert np.array_equal(pictures[0], strips[2][:, :20])
    assert np.array_equal(pictures[1], np.pad(strips[0], [(0, 0), (0, 3)]))


def test_a_text_needs_a_position_between_equal_characters():
    _, lines = noise([16, 16, 16, 19, 20], ["abab", "aab", "aabb", "aaa", "aaa"])
    assert lines.fit(4).tolist() == [True, True, False, False, True]


def test_without_a_distortion_a_line_lies_unchanged_at_either_edge():
    strips, lines = noise([37, 41] * 6)
    at_left = []
    for strip, x in zip(strips, shown(lines, Distortion()).numpy(), strict=True):
        margin = 48 - strip.shape[1]
        at_left.append(x[0, 0] > 0.5)
        expected = np.pad(strip, [(0, 0), (0, margin) if at_left[-1] else (margin, 0)])
        np.testing.assert_allclose(x, expected, atol=0.01)
    assert set(at_left) == {True, False}


@pytest.mark.parametrize("limits", [Distortion(squeeze=0.3), Distortion(rotate=20)], ids=str)
def test_a_distortion_keeps_both_ends_of_a_long_line(limits):
    strip = np.zeros((32, 640), np.uint8)
    strip[13:19, 2:8] = strip[13:19, -8:-2] = 255
    ink = shown(Lines.of([(strip, "")] * 20, "a"), limits).sum((1, 2)) / 255
    torch.testing.assert_close(ink, torch.full_like(ink, 72), rtol=0.1, atol=0)


def test_batches_have_few_widths():
    assert len({padded_width(width) for width in range(1, 2049)}) <= 24
    assert all(w <= padded_width(w) <= max(w + 15, 1.25 * w) for w in range(1, 2049))
