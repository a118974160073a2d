from hypothesis import given, settings
from hypothesis import strategies as st

from hf_bert_repro.tasks.encoding.windows import pair_window, share_room, slide, windows_needed

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


@quick
@given(st.integers(0, 300), st.integers(1, 60), st.integers(1, 80))
def test_owned_parts_tile_the_sequence(length, room, step):
    windows = slide(length, room, step)
    assert [piece for w in windows for piece in range(w.own_start, w.own_stop)] == list(range(length))
    assert all(w.start <= w.own_start <= w.own_stop <= w.stop <= w.start + room for w in windows)
    assert (len(windows) == 1) == (length <= room)


@quick
@given(st.integers(1, 200), st.integers(4, 60), st.integers(1, 80))
def test_a_short_span_lies_whole_in_the_window_that_owns_its_start(length, room, step):
    for window in slide(length, room, step):
        assert min(window.own_stop - 1 + room // 4, length - 1) < window.stop


def test_step_is_the_distance_between_starts():
    assert [(w.start, w.stop) for w in slide(700, 320, 128)] == [(0, 320), (128, 448), (256, 576), (384, 700)]


@quick
@given(st.integers(0, 90), st.integers(0, 90), st.integers(2, 50))
def test_the_longer_side_of_a_pair_gives_way(first, second, room):
    a, b = first, second
    while a + b > room:
        a, b = (a - 1, b) if a > b else (a, b - 1)
    assert share_room(first, second, room) == (a, b)


@quick
@given(st.integers(0, 200), st.integers(0, 200), st.integers(2, 50))
def test_pair_windows_cover_both_sides(first, second, room):
    a, b = list(range(first)), list(range(second))
    count = windows_needed(first, second, room)
    windows = [pair_window(a, b, room, index, count) for index in range(count)]
    assert all(len(x) + len(y) <= room for x, y in windows)
    assert [{piece for window in windows for piece in window[side]} for side in (0, 1)] == [set(a), set(b)]
