import random

import torch
from torch.nn import functional as F

from recaffe.layers.tiles import Tiles


def test_what_is_the_same_in_every_tile_comes_out_as_from_the_whole_image():
    choices = random.Random(0)
    for _ in range(60):
        cell = choices.choice([1, 4, 6])
        side, stride = cell * choices.randint(1, 9), choices.choice([1, cell])
        image = torch.rand(choices.randint(1, 3), 2, cell * choices.randint(1, 25), cell * choices.randint(1, 25))
        tiles = Tiles(image, side, cell)
        squares = tiles.cut(image)
        assert squares.shape[1:] == (2, side, side)
        torch.testing.assert_close(tiles.joined(F.avg_pool2d(squares, stride)), F.avg_pool2d(image, stride))


def test_one_tile_fades_into_the_next():
    tiles = Tiles(torch.zeros(1, 1, 10, 16), side=10, cell=1)
    row = tiles.joined(torch.arange(2.0).view(2, 1, 1, 1).expand(2, 1, 10, 10))[0, 0, 0]
    torch.testing.assert_close(row, torch.tensor([0] * 6 + [1 / 5, 2 / 5, 3 / 5, 4 / 5] + [1] * 6))
