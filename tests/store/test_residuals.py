import numpy as np
import pytest

from foreknow.store.residuals import Block, StoredResiduals, write_residuals

WRITTEN = np.random.default_rng(0).normal(size=(7, 4, 5)).astype(np.float32)
ORDER = [3, 0, 6, 1, 5, 2, 4]
ARRAY = WRITTEN[ORDER]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder, blocks = tmp_path_factory.mktemp("parts"), []
    for number, rows in enumerate(np.split(WRITTEN, [3, 4])):
        write_residuals(folder / f"{number}.h5", {"before": rows})
        blocks.append(Block(folder / f"{number}.h5", "before", len(rows)))
    return StoredResiduals(blocks, ORDER)


@pytest.mark.parametrize("index", [0, -1, [0, 5], np.s_[:, :], np.s_[0, :], np.s_[..., 1], (), [], ARRAY[..., 0] > 0])
def test_common_indices_give_what_numpy_gives(stored, index):
    np.testing.assert_array_equal(stored[index], ARRAY[index], strict=True)


def test_any_index_gives_what_numpy_gives_or_fails_as_it_does(stored):
    rng = np.random.default_rng(0)
    steps = [0, -1, 3, 9, np.int64(2), None, ..., slice(None), slice(1, 3), slice(None, None, -2), slice(3, 1)]
    steps += [[2, 0], [1, 1], [[0], [3]], np.array([-1, 2]), range(2), np.arange(7) % 2 == 0, np.arange(4) > 1, True]
    for _ in range(600):
        index = tuple(steps[n] for n in rng.integers(len(steps), size=rng.integers(1, 5)))
        try:
            expected = ARRAY[index]
        except IndexError:
            with pytest.raises(IndexError):
                stored[index]
        else:
            np.testing.assert_array_equal(stored[index], expected, strict=True, err_msg=str(index))


def test_it_converts_and_iterates_as_an_array(stored):
    np.testing.assert_array_equal(np.asarray(stored), ARRAY, strict=True)
    np.testing.assert_array_equal(list(stored), ARRAY)
