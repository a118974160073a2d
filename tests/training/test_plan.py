import random

import pytest
import torch
import transformers

from hf_bert_repro.errors import UserError
from hf_bert_repro.training.budget import Budget, Workload
from hf_bert_repro.training.plan import Plan, Progress
from tests.support.training import Rows, make_recipe


def make_plan(size=23, **settings):
    return Plan(make_recipe(**settings), lambda length: Rows(size, length))


@pytest.mark.parametrize("warmup", [0.1, 10])
@pytest.mark.parametrize(
    ("decay", "stock"), [("linear", "linear"), ("cosine", "cosine"), ("constant", "constant_with_warmup")]
)
def test_rates_match_transformers_but_waste_no_step_at_zero(decay, stock, warmup):
    plan = make_plan(steps=100, optimizer={"lr": 1, "warmup": warmup, "decay": decay})
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    expected = transformers.get_scheduler(stock, optimizer, 10, 100).lr_lambdas[0]
    rates = [plan.rate(Progress(step=step)) for step in range(100)]
    assert rates == pytest.approx([expected(step + (step < 10)) for step in range(100)])


def test_under_a_time_budget_the_clock_sets_rate_phase_and_end():
    phases = [{"share": 0.9, "max_length": 8}, {"share": 0.1, "max_length": 16}]
    plan = make_plan(time_budget="100s", phases=phases, optimizer={"lr": 1, "warmup": 0.2})
    assert [plan.rate(Progress(seconds=s)) for s in (10, 20, 60, 99)] == pytest.approx([0.5, 1, 0.5, 1 / 80])
    assert [plan.enter_phase(Progress(seconds=s)).max_length for s in (89, 91)] == [8, 16]
    assert [plan.finished(Progress(seconds=s)) for s in (99.9, 100)] == [False, True]
    by_steps = make_plan(time_budget=100, optimizer={"lr": 1, "warmup": 50})
    assert [by_steps.rate(Progress(step=n, seconds=n / 10)) for n in (9, 500)] == pytest.approx([0.2, 0.5])


@pytest.mark.parametrize(("size", "epochs", "steps"), [(70, 3, 30), (71, 1, 11), (70, 0.001, 1), (3, 4, 4)])
def test_epochs_become_steps(size, epochs, steps):
    assert make_plan(size, epochs=epochs).steps == steps


def test_a_phase_too_short_for_a_step_is_passed_over():
    phases = [{"share": 0.01, "max_length": 8}, {"share": 0.99, "max_length": 16}]
    progress = Progress()
    assert make_plan(steps=5, phases=phases).enter_phase(progress).max_length == 16
    assert progress.first_epoch == 0


def test_a_warm_up_longer_than_the_run_is_pointed_out(capsys):
    plan = make_plan(steps=10, optimizer={"lr": 1, "warmup": 100})
    plan.announce("a CPU")
    assert "never reaches" in capsys.readouterr().err
    assert plan.rate(Progress(step=9)) == pytest.approx(0.1)


def test_a_run_needs_a_length_and_examples():
    with pytest.raises(UserError, match="--steps, --epochs or --time-budget"):
        make_plan(steps=None)
    with pytest.raises(UserError, match="no training examples"):
        make_plan(size=0)


def simulate(plan, seconds_a_step):
    """The rate of each step of a run whose steps take `seconds_a_step(step)`, and its progress at the end."""
    progress, rates = plan.first_progress(), []
    while not plan.finished(progress):
        rates.append(plan.rate(progress))
        progress.seconds += seconds_a_step(progress.step)
        progress.step += 1
        plan.review(progress)
    return rates, progress


def limited(seconds_before=0, budget=None):
    recipe = make_recipe(time_limit=50, steps=1000, optimizer={"lr": 1, "warmup": 0.1})
    return Plan(recipe, lambda length: Rows(23, length), seconds_before, budget or Budget())


def test_a_time_limit_that_the_steps_fit_changes_nothing():
    free = make_plan(steps=1000, optimizer={"lr": 1, "warmup": 0.1})
    assert simulate(limited(), lambda step: 0.049)[0] == simulate(free, lambda step: 1)[0]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("seconds_before", [0, 30])
def test_a_time_limit_shortens_the_schedule_and_its_revisions_repeat_it(seed, seconds_before):
    draw = random.Random(seed)
    usual, change, factor = draw.uniform(0.15, 0.4), draw.randrange(60), draw.uniform(0.5, 1.5)
    rates, end = simulate(limited(seconds_before), lambda step: usual * (factor if step < change else 1))
    assert 0.85 * (50 - seconds_before) < end.seconds < 50 - seconds_before + 1.5 * usual
    assert max(rates) > 0.85 > 0.15 > rates[-1]
    again = limited(budget=Budget.exactly(Workload(steps=end.revisions)))
    assert simulate(again, lambda step: 100)[0] == rates


def test_a_remembered_plan_survives_noise_but_not_a_much_slower_machine():
    rates, end = simulate(limited(), lambda step: 0.2)
    remembered = Budget(Workload(steps=end.revisions), 1.15)
    assert all(simulate(limited(budget=remembered), lambda step, s=s: s)[0] == rates for s in (0.1, 0.22))
    assert simulate(limited(budget=remembered), lambda step: 0.6)[1].seconds < 1.15 * 50 + 0.6
