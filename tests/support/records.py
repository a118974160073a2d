import pytest

from hf_bert_repro.record import DataRecord, RunRecord


def make_record(**changes):
    """What a small run might have recorded."""
    values = {
        "task": "pretrain",
        "data": DataRecord(names=["notes"], counts={"documents": 1664}),
        "metrics": {"mlm_loss": 4.25, "unigram_loss": 6.5, "examples": 128},
        "command": ["pretrain", "my notes", "--recipe", "recipe.yaml"],
        "parameters": 1234567,
        "steps": 1500,
        "examples": 48000,
        "tokens": 3000000,
        "seconds": 180,
        "hardware": "1 × CPU",
        "precision": "fp32",
        "versions": {"torch": "2.13.0"},
    }
    return RunRecord(**{**values, **changes})


def assert_holds(found, expected, tolerance=0.0, place="result"):
    """`found` has all that `expected` has. Its mappings may have gained keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{place} has lost {key}"
            assert_holds(found[key], value, tolerance, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for number, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, tolerance, f"{place}[{number}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=tolerance, rel=tolerance), place
    else:
        assert found == expected, place
