"""The cache of chunks from which every long job resumes."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from hf_bert_repro import UserError
from hf_bert_repro.pretraining.feature_cache import SHARD_ROWS, FeatureCache
from hf_bert_repro.runs.cache import Chunk, ChunkCache, OutputCache, read_array, resume_path

CHUNK = Chunk([{"label": "好", "score": 0.1, "text": "\ud83d"}], {"codes": np.arange(12, dtype=np.int8).reshape(3, 4)})


def alone(work):
    return work()


def assert_same(found, expected):
    assert found.values == expected.values
    assert found.arrays.keys() == expected.arrays.keys()
    for name, array in expected.arrays.items():
        np.testing.assert_array_equal(found.arrays[name], array, strict=True)


def test_a_chunk_is_made_once_for_its_number_and_its_input(tmp_path):
    made = []
    for number, text in [(0, "a"), (1, "a"), (0, "b"), (0, "a"), (1, "a")]:
        found = ChunkCache(tmp_path).fetch(number, [text], lambda: made.append(1) or Chunk(len(made)), alone)
    assert (len(made), found.values) == (3, 2)


def test_values_and_arrays_of_any_layout_come_back_whole(tmp_path):
    arrays = {"turned": np.arange(6, dtype=np.float16).reshape(2, 3).T, "empty": np.zeros((0, 4), np.float32)}
    cache, chunk = ChunkCache(tmp_path), Chunk(CHUNK.values, arrays)
    cache.save(0, None, chunk)
    assert_same(cache.load(0, None), chunk)
    np.testing.assert_array_equal(read_array(cache.file(0, None), "turned"), arrays["turned"], strict=True)


def test_a_changed_bit_or_a_cut_never_gives_another_result(tmp_path, capsys):
    cache, random = ChunkCache(tmp_path), np.random.default_rng(0)
    cache.save(0, None, CHUNK)
    whole = (path := cache.file(0, None)).read_bytes()
    for place in range(0, len(whole), 3):
        changed = bytearray(whole)
        changed[place] ^= 1 << random.integers(8)
        for content in (changed, whole[:place]):
            path.write_bytes(content)
            if (found := cache.load(0, None)) is not None:
                assert_same(found, CHUNK)
    assert_same(cache.fetch(0, None, lambda: CHUNK, alone), CHUNK)
    assert "is damaged, so it is made again" in " ".join(capsys.readouterr().err.split())
    assert_same(cache.load(0, None), CHUNK)


def test_a_chunk_of_another_version_is_not_used(tmp_path):
    (cache := ChunkCache(tmp_path)).save(0, None, CHUNK)
    with safe_open(path := cache.file(0, None), framework="np") as file:
        metadata = file.metadata()
    save_file(load_file(path), path, metadata)
    assert_same(cache.load(0, None), CHUNK)
    save_file(load_file(path), path, metadata | {"version": "2"})
    assert cache.load(0, None) is None


def test_an_output_s_cache_is_locked_outlives_an_error_and_goes_at_the_end(tmp_path):
    def cache(identity="weights"):
        return OutputCache(resume_path(tmp_path / "out.csv"), "prediction", identity)

    with pytest.raises(KeyboardInterrupt), cache().claimed(alone):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())

    def stop_after_a_chunk():
        with cache().claimed(alone):
            cache().save(0, None, CHUNK)
            with pytest.raises(UserError, match="Another prediction is using"), cache("other").claimed(alone):
                pass
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stop_after_a_chunk()
    with cache().claimed(lambda work: None):  # as a process that is not the main one
        pass
    with cache().claimed(alone):
        assert cache("other").load(0, None) is None
        assert not cache().discard_other_work()
        assert_same(cache().load(0, None), CHUNK)
        assert cache("other").discard_other_work()
        assert cache().load(0, None) is None
    assert not list(tmp_path.iterdir())


def test_features_are_never_read_through_another_projection(tmp_path):
    def shard(seed):
        return list(np.random.default_rng(seed).normal(size=(SHARD_ROWS, 3, 6)).astype(np.float32))

    first = FeatureCache(ChunkCache(tmp_path))
    first.add(shard(0), 4, 1.0)
    first.add(shard(1), 4, 2.0)
    opened = FeatureCache(ChunkCache(tmp_path))
    assert (opened.rows, opened.seconds, opened.bytes) == (256, 2.0, sum(p.stat().st_size for p in tmp_path.iterdir()))
    assert torch.equal(opened.read([200, 5], 4), first.read([200, 5], 4))

    next(tmp_path.glob("0-*")).unlink()
    FeatureCache(ChunkCache(tmp_path)).add(shard(2), 4, 1.0)  # as the teacher might on another machine
    assert FeatureCache(ChunkCache(tmp_path)).rows == SHARD_ROWS


def test_it_needs_no_torch():
    program = "import sys, hf_bert_repro.runs.cache; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
