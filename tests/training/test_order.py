import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from hf_bert_repro.training.order import grouped_by_length, shuffled


@settings(max_examples=60, derandomize=True, deadline=None)
@given(size=st.integers(1, 3000), seed=st.integers(0, 2**32 - 1), cut=st.floats(0, 1))
def test_each_epoch_is_a_permutation_however_it_is_cut(size, seed, cut):
    rows, epochs = shuffled(0, 2 * size, size=size, seed=seed, first_epoch=3)
    assert epochs.tolist() == [3] * size + [4] * size
    assert sorted(rows[:size]) == sorted(rows[size:]) == list(range(size))
    start = int(cut * 2 * size)
    assert shuffled(start, 2 * size, size=size, seed=seed, first_epoch=3)[0].tolist() == rows[start:].tolist()


def test_seeds_and_epochs_give_unrelated_orders():
    orders = np.concatenate([shuffled(0, 20_000, size=10_000, seed=seed)[0].reshape(2, -1) for seed in (0, 1)])
    sequences = [*orders, np.arange(10_000), np.roll(orders[0], 1)]
    assert np.abs(np.corrcoef(sequences) - np.eye(6)).max() < 0.04


def test_neighbours_are_uniform_even_in_a_small_data_set():
    rows = shuffled(0, 6 * 6000, size=6, seed=0)[0].reshape(-1, 6)
    pairs = np.bincount(rows[:, 0] * 6 + rows[:, 1], minlength=36).reshape(6, 6)
    assert chisquare(pairs[~np.eye(6, dtype=bool)]).pvalue > 0.001


def test_positions_and_sizes_beyond_32_bits():
    size = 3 * 2**32 + 1
    rows, epochs = shuffled(5 * size - 500, 5 * size + 500, size=size, seed=1)
    assert epochs.tolist() == [4] * 500 + [5] * 500
    assert len(set(rows.tolist())) == 1000
    assert np.histogram(rows, bins=4, range=(0, size))[0].min() > 200


def test_the_order_is_part_of_the_checkpoint_format():
    """A run that is resumed by a later release must go on with the same examples."""
    assert shuffled(0, 8, size=1000, seed=7)[0].tolist() == [246, 978, 853, 59, 684, 338, 925, 296]


@settings(max_examples=8, derandomize=True, deadline=None)
@given(size=st.integers(8, 600), batch_size=st.integers(1, 8), seed=st.integers(0, 2**32 - 1))
def test_grouping_by_length_only_deals_the_same_rows_out_anew(size, batch_size, seed):
    lengths, count = np.random.default_rng(seed).integers(3, 60, size), 840  # whole groups, of any size up to 8
    batches = [grouped_by_length(number, lengths, batch_size=batch_size, seed=seed) for number in range(count)]
    plain = shuffled(0, count * batch_size, size=size, seed=seed)
    assert sorted(zip(*np.concatenate(batches, axis=1).tolist(), strict=True)) == sorted(zip(*plain, strict=True))


def test_grouped_batches_have_little_padding_and_come_in_no_order_of_length():
    lengths = np.random.default_rng(0).geometric(0.1, 5000)
    longest = np.array([lengths[grouped_by_length(n, lengths, batch_size=32, seed=0)[0]].max() for n in range(400)])
    assert longest.mean() < 0.5 * lengths[shuffled(0, 400 * 32, size=5000, seed=0)[0]].reshape(-1, 32).max(1).mean()
    assert len(set(longest.reshape(-1, 8).argmax(axis=1))) == 8
    few = lengths[:100]  # whose batches would always be the same
    assert (grouped_by_length(5, few, batch_size=32, seed=0)[0] == shuffled(160, 192, size=100, seed=0)[0]).all()
