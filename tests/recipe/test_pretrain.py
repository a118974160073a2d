import pytest
import yaml

from hf_bert_repro import UserError
from hf_bert_repro.recipe.base import ablations, parse_assignments, recipe_names
from hf_bert_repro.recipe.pretrain import SIZES, choose_size, choose_steps, load_recipe

PUBLISHED = {
    "tiny": (2, 128),
    "mini": (4, 256),
    "small": (4, 512),
    "medium": (8, 512),
    "base": (12, 768),
    "large": (24, 1024),
}


@pytest.mark.parametrize("name", recipe_names("pretrain"))
def test_a_resolved_recipe_reads_back_unchanged(name, tmp_path):
    recipe = load_recipe(name)
    (tmp_path / "r.yaml").write_text(recipe.to_yaml())
    assert load_recipe(tmp_path / "r.yaml") == recipe


@pytest.mark.parametrize("name", [*SIZES, "paper-base", "paper-large"])
def test_sizes_are_the_published_ones(name):
    model = load_recipe(name).model
    layers, width = PUBLISHED[name.removeprefix("paper-")]
    keys = ("num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size")
    heads = 4 if name == "tiny" else width // 64  # more heads, with no more parameters
    assert [model.architecture()[key] for key in keys] == [layers, width, heads, 4 * width]
    assert model.start == ("standard" if name.startswith("paper") else "local")


def test_the_paper_s_schedule():
    recipe = load_recipe("paper-large")
    assert (recipe.training.steps, recipe.training.batch_size, recipe.training.lengths) == (10**6, 256, [128, 512])
    assert (recipe.optimizer.lr, recipe.optimizer.warmup, recipe.main_length) == (1e-4, 10_000, 128)


@pytest.mark.parametrize("name", ablations("pretrain"))
@pytest.mark.parametrize("size", ["tiny", "paper-large"])
def test_an_ablation_is_what_its_name_says_at_any_size(size, name):
    plain, changed = load_recipe(size), load_recipe(f"{size}+{name}")
    kind, *numbers = name.split("-")
    model, objective = changed.model, changed.objective
    assert changed.training == plain.training
    if kind == "size":
        assert [model.num_hidden_layers, model.hidden_size, model.num_attention_heads] == list(map(int, numbers))
    elif kind == "mask":
        masked, random = objective.mask_token_rate, objective.random_token_rate
        assert [str(round(100 * share)) for share in (masked, 1 - masked - random, random)] == numbers
    else:
        assert objective.next_sentence == (name not in ("no-nsp", "left-to-right"))
        assert objective.left_to_right == (name == "left-to-right")
        assert changed.optimizer.bias_correction == (name != "google")
        assert bool(changed.corpus.cased) == (name == "cased")


def test_ablations_stack_on_a_file_and_a_plus_in_its_name_is_not_one(tmp_path):
    (tmp_path / "c++.yaml").write_text("extends: tiny+no-nsp")
    recipe = load_recipe(f"{tmp_path}/c++.yaml+google")
    assert (recipe.objective.next_sentence, recipe.model.hidden_act) == (False, "gelu_pytorch_tanh")
    with pytest.raises(UserError, match=r"After a \+, name one of: google, no-nsp"):
        load_recipe("tiny+nonsp")


def test_a_file_extends_a_recipe_and_flags_win(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: paper-base\ntraining: {epochs: 2}\noptimizer: {lr: 3e-4}")
    (tmp_path / "b.yaml").write_text("extends: a.yaml\ntraining: {max_length: 64}")
    recipe = load_recipe(tmp_path / "b.yaml", parse_assignments(["model.hidden_size=64", "optimizer.betas=[0.8, 0.9]"]))
    assert (recipe.training.steps, recipe.training.epochs, recipe.training.lengths) == (None, 2, [64])
    assert (recipe.optimizer.lr, recipe.optimizer.betas, recipe.model.hidden_size) == (3e-4, (0.8, 0.9), 64)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("optimiser: {lr: 1}", "unknown key optimiser; did you mean optimizer"),
        ("training: {batchsize: 1}", "did you mean training.batch_size"),
        ("training: {steps: many}", "training.steps.*'many'"),
        ("model: {hidden_size: 100, num_attention_heads: 3}", "multiple of"),
        ("training: {max_length: 600}", "beyond the model's 512 positions"),
        ("version: 2", "newer release"),
        ("extends: r.yaml", "extends itself"),
        ("extends: tinny", "There is no recipe tinny.*tiny"),
        ("- a list", "not a recipe"),
        ("training: {", "not valid YAML"),
        ("training: {steps: 1}\ntraining: {seed: 1}", "'training' twice"),
        ("model: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_bad_recipe_is_explained(text, message, tmp_path):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_recipe(tmp_path / "r.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows(encoding, tmp_path):
    text = yaml.safe_dump({"training": {"steps": 7}}).replace("\n", "\r\n")
    (tmp_path / "r.yaml").write_bytes(text.encode(encoding))
    assert load_recipe(tmp_path / "r.yaml").training.steps == 7


def test_the_choice_grows_with_the_corpus_the_device_and_the_time():
    def size(tokens, on_cpu, **training):
        asked = load_recipe("tiny", {f"training.{key}": value for key, value in training.items()})
        return SIZES.index(choose_size(asked, tokens=tokens, vocab_size=8192, on_cpu=on_cpu))

    assert size(10**5, True) == size(10**5, False) == size(10**9, True) == 0
    assert size(10**5, False) < size(10**7, False) < size(10**9, False) < size(10**9, False, time_budget="30d")
    steps = [choose_steps(load_recipe("tiny"), tokens=n, vocab_size=8192, on_cpu=True) for n in (10**5, 10**8, 10**9)]
    assert steps[0] < steps[1] == steps[2]
