from itertools import pairwise

import numpy as np
import pytest
import torch

from histotune.models.multiscale.augmentation import ColourJitter, MixUp
from histotune.models.multiscale.views import Box, cut_view, nested_boxes, orient


def test_the_papers_crops():
    # 0.85 of 160 is 136, and 0.85 of that is 115.6; of 400 they are 340 and 289.
    assert [box.slices(160, 400) for box in nested_boxes(2, 0.85)] == [
        (slice(0, 160), slice(0, 400)),
        (slice(12, 148), slice(30, 370)),
        (slice(22, 138), slice(56, 345)),
    ]


def test_jittered_crops_move_within_the_view_before():
    rng = np.random.default_rng(0)
    draws = [nested_boxes(3, 0.5, rng) for _ in range(100)]
    assert np.ptp([boxes[1].top for boxes in draws]) > 0.45
    for outer, inner in (pair for boxes in draws for pair in pairwise(boxes)):
        assert inner.side == outer.side / 2
        assert outer.top <= inner.top <= outer.top + inner.side
        assert outer.left <= inner.left <= outer.left + inner.side


def test_a_grey_view_holds_the_boxs_pixels_in_three_channels():
    pixels = np.arange(16, dtype=np.uint8).reshape(4, 4, 1)
    assert cut_view(pixels, Box(0.25, 0.5, 0.5), 2).tolist() == [[[6, 7], [10, 11]]] * 3


def test_a_crop_is_never_empty():
    assert nested_boxes(8, 0.1)[-1].slices(1, 1) == (slice(0, 1), slice(0, 1))


def test_there_are_eight_orientations():
    turned = orient(torch.arange(4).view(1, 2, 2).expand(8, 2, 2), np.arange(8))
    assert len(turned.unique(dim=0)) == 8


def test_mixup_blends_all_views_and_the_label_alike():
    pixels = torch.tensor([0, 200], dtype=torch.uint8).view(2, 1, 1, 1, 1).expand(2, 3, 3, 2, 2)
    mixed, targets = MixUp(alpha=5).apply(pixels, torch.eye(2), np.random.default_rng(0))
    assert targets.min() > 0
    assert targets.sum(1).tolist() == pytest.approx([1, 1])
    torch.testing.assert_close(mixed, 200 * targets[:, 1].view(2, 1, 1, 1, 1).expand_as(mixed))


def test_colour_jitter_treats_views_alike_and_stays_in_range():
    pixels = torch.full((16, 2, 3, 2, 2), 250, dtype=torch.uint8)
    changed, _ = ColourJitter().apply(pixels, torch.eye(16), np.random.default_rng(0))
    assert torch.equal(changed[:, 0], changed[:, 1])
    assert 250 * 0.9 - 12.75 <= changed.min() < changed.max() <= 255
