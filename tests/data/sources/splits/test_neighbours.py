import numpy as np

from recaffe.data.sources.splits.neighbours import directions, nearest


def test_near_vectors_are_found_among_thousands():
    random = np.random.default_rng(0)
    vectors = directions(np.tile(random.normal(size=(3000, 36)), (2, 1)) + random.normal(0, 0.1, (6000, 36)))
    found, _ = nearest(vectors, np.arange(6000), rounds=4)
    assert np.mean(found == np.roll(np.arange(6000), 3000)) > 0.95


def test_vectors_of_one_owner_are_not_neighbours():
    vectors = directions(np.array([[1, 0], [1, 0], [0, 1]]))
    assert nearest(vectors, np.array([0, 0, 1]), rounds=1)[0][:2].tolist() == [2, 2]
    assert np.isinf(nearest(vectors, np.zeros(3), rounds=1)[1]).all()
