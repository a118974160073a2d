"""A program written against a release keeps working. Things may be added, and only a listed break may change one."""

import pytest

import hf_bert_repro
from tests.promises import surface
from tests.promises.recorded import each_entry, each_release

_WIDER_TYPES = {"int": ("float", "str"), "float": ("str",), "path": ("str",)}


def broken_calls(before, now):
    """Why a call that fitted the parameters `before` may fail with those of `now`, or mean something else."""
    found = {name: (place, kind, default) for place, (kind, name, *default) in enumerate(now)}
    problems = []
    for place, (kind, name, *default) in enumerate(before):
        if kind.startswith("var_"):
            if kind not in [each[0] for each in now]:
                problems.append(f"{name} is gone")
        elif name not in found:
            problems.append(f"{name} is gone")
        elif found[name][1] not in (kind, "positional_or_keyword"):
            problems.append(f"{name} is passed in another way")
        elif kind != "keyword_only" and found[name][0] != place:
            problems.append(f"{name} has moved")
        elif default and found[name][2] != default:
            problems.append(f"{name} has another default")
    known = {name for _, name, *_ in before}
    required = [name for kind, name, *default in now if not default and not kind.startswith("var_")]
    return problems + [f"{name} is new and required" for name in required if name not in known]


def still_accepts(before, now):
    """Whether an argument or a flag takes all that it took, and means the same when it is left out."""
    return (
        now["type"] in (before["type"], *_WIDER_TYPES.get(before["type"], ()))
        and now["many"] >= before["many"]
        and now.get("switch") == before.get("switch")
        and (before["required"] or (not now["required"] and now["default"] == before["default"]))
    )


@each_entry("interface.json", "names")
def test_an_exported_name_takes_the_same_calls(release, name, case):
    assert name in hf_bert_repro.__all__
    value = getattr(hf_bert_repro, name)
    if "parameters" in case:
        assert broken_calls(case["parameters"], surface.parameters(value)) == []
        return
    for method, before in case["methods"].items():
        assert broken_calls(before, surface.parameters(getattr(value, method))) == [], method
    bases = surface.known_bases()
    assert [base for base in case["bases"] if not issubclass(value, bases[base])] == []
    assert [attribute for attribute in case["attributes"] if not hasattr(value, attribute)] == []
    assert surface.field_names(value)[: len(case["fields"])] == case["fields"]
    assert getattr(value, "exit_code", None) == case["exit_code"]


@each_entry("interface.json", "commands")
def test_a_command_takes_the_same_arguments_and_flags(release, name, case):
    now = surface.describe_commands()[name]
    assert case["flags"].keys() - now["flags"].keys() == set()
    assert [flag for flag, before in case["flags"].items() if not still_accepts(before, now["flags"][flag])] == []
    assert [flag for flag, facts in now["flags"].items() if facts["required"] and flag not in case["flags"]] == []
    count = len(case["arguments"])
    assert all(still_accepts(*pair) for pair in zip(case["arguments"], now["arguments"][:count], strict=True))
    assert not any(facts["required"] for facts in now["arguments"][count:])


@each_release("interface.json", "tasks")
def test_each_task_is_still_known(release, case, cli, tmp_path):
    def complaint(task):
        code, _, message = cli("inspect", task, tmp_path / "absent.csv")
        assert code == 2
        return message

    assert "absent.csv" not in complaint("unheard-of")
    assert [task for task in case if "absent.csv" not in complaint(task)] == []


@each_entry("interface.json", "recipes")
def test_shipped_recipes_and_ablations_keep_their_names(release, name, case, tmp_path):
    for recipe in case["names"]:
        assert "m" in surface.check_recipe(name, tmp_path, name=recipe)["models"]
    with pytest.raises(hf_bert_repro.UserError, match="unheard-of"):
        surface.check_recipe(name, tmp_path, name="unheard-of")


@each_entry("interface.json", "recipes")
def test_each_recipe_key_takes_the_same_values(release, name, case, tmp_path):
    for key, values in case["keys"].items():
        if key.startswith("teacher."):  # `reproduce` has no teacher, so test_stored_stages.py checks these
            continue
        for value in values:
            assert "m" in surface.check_recipe(name, tmp_path, key=key, value=value)["models"]
    with pytest.raises(hf_bert_repro.UserError, match="unheard_of"):
        surface.check_recipe(name, tmp_path, key="unheard_of", value=1)


@pytest.mark.parametrize(
    ("later", "problems"),
    [
        (lambda a, b=1, new=0, *, other=0, c=2: None, []),
        (lambda a=0, b=1, c=2, **more: None, []),
        (lambda a, b=1: None, ["c is gone"]),
        (lambda a, new=0, b=1, *, c=2: None, ["b has moved"]),
        (lambda a, *, b=1, c=2: None, ["b is passed in another way"]),
        (lambda a, b, *, c=3: None, ["b has another default", "c has another default"]),
        (lambda a, b=1, *, c=2, new: None, ["new is new and required"]),
    ],
)
def test_the_comparison_allows_only_additions(later, problems):
    assert broken_calls(surface.parameters(lambda a, b=1, *, c=2: None), surface.parameters(later)) == problems
