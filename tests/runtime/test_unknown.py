import numpy as np

from edgekit.runtime.unknown import regions

CORNERS = np.indices((6, 10))[::-1].reshape(2, -1).T * np.float32(8)
CELLS = np.hstack([CORNERS, CORNERS + 8]).astype(np.float32)


def test_near_cells_join_and_the_padding_does_not_count():
    heat = np.zeros((6, 10), np.float32)
    heat[0, 0], heat[1, 2], heat[4, 6], heat[0, 9], heat[5, 0] = 0.6, 0.7, 0.9, 1.0, 0.4
    found = regions(CELLS, heat.reshape(-1, 1), 0.5, (70, 48))
    assert found.boxes.tolist() == [[48, 32, 56, 40], [0, 0, 24, 16]]
    assert found.scores.tolist() == [heat[4, 6], heat[1, 2]]


def test_a_good_board_has_no_regions():
    assert regions(CELLS, np.zeros((60, 1), np.float32), 0.5, (80, 48)).boxes.shape == (0, 4)
