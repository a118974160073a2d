"""The README's first command, scored on messages that it has not seen. They are model-written and model-labelled."""

import shlex
import shutil
from pathlib import Path

import pytest

import hf_bert_repro

CHECKOUT = Path(__file__).parents[2]
UNSEEN = {
    "billing": [
        "Two identical debits showed up on my bank statement",
        "Could you email me last quarter's invoices?",
        "Why am I paying more this month than usual?",
        "My credit card expired, how do I add the new one?",
        "The coupon didn't reduce the total",
        "Do you take PayPal?",
        "I was overcharged by ten euros",
        "There's a service fee I never agreed to",
    ],
    "delivery": [
        "Tracking hasn't moved since Monday",
        "The postman dropped it at the wrong building",
        "Do you ship to Norway?",
        "Can I get it by Friday with express?",
        "Still waiting on my order from two weeks ago",
        "Nobody was home, will the van come again?",
        "My package is held at customs",
    ],
    "account": [
        "It won't accept my password anymore",
        "How can I close my profile for good?",
        "The confirmation email for signing up never came",
        "I think somebody hacked my login",
        "Where do I edit my phone number?",
        "Too many failed attempts and now I'm blocked",
        "Can I sign in with Google instead?",
    ],
    "returns": [
        "These trousers don't fit, I want to send them back",
        "The blender is faulty, can I get a new one?",
        "What is your exchange policy?",
        "I posted the goods back last week, where's my refund?",
        "It's not what the photo showed and I don't want it",
        "Can I bring it back to a shop?",
        "The zip broke the first time I wore it",
        "Who pays the postage if I return it?",
    ],
}


@pytest.mark.slow
def test_the_readmes_example_labels_new_messages(cli, tmp_path, monkeypatch):
    [line] = [
        each
        for each in (CHECKOUT / "README.md").read_text().splitlines()
        if each.startswith("bert-repro adapt classify --train examples")
    ]
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    # The example keeps its teacher. This plan leaves out the students and the further folds, and ignores the clock.
    code, _, err = cli(*shlex.split(line, comments=True)[1:], "--plan", '{"choices": {"size": "none"}}')
    assert code == 0, err
    rows = [{"text": text, "label": label} for label, texts in UNSEEN.items() for text in texts]
    scores = hf_bert_repro.evaluate("classify", model="runs/tickets", data=rows)
    assert scores["examples"] == 30  # so none was left out for having been trained on
    assert scores["accuracy"] >= 25 / 30
