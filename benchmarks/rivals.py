"""Train the real `setfit` or `model2vec` package on one setting of the leaderboard, which runs this script.

It needs an environment of its own, since `setfit` holds `transformers` back:

    python -m venv rivals && rivals/bin/pip install setfit 'model2vec[train,distill]'

A job is a JSON file with `texts`, `labels`, `asked`, `encoder` and `seconds`. Times are processor times on one thread.
"""

import json
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from sklearn.preprocessing import MultiLabelBinarizer

PAIRS_A_TEXT, BATCH = 40, 16  # SetFit's paper draws 20 pairs of each kind for every text
WARM_UP = 0.1  # of the run, as in SetFit's own schedule
HAS_BF16 = torch.cpu._is_avx512_bf16_supported()  # `adapt` then trains in bf16, so SetFit does too


def setfit(job, cache):
    """Train for the paper's one epoch or, if that would take too long, run the same schedule by the clock."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments
    from transformers import TrainerCallback

    names = MultiLabelBinarizer().fit(job["labels"]) if isinstance(job["labels"][0], list) else None
    labels = names.transform(job["labels"]).tolist() if names else job["labels"]
    rows = Dataset.from_dict({"text": job["texts"], "label": labels})
    model = SetFitModel.from_pretrained(job["encoder"], multi_target_strategy="one-vs-rest" if names else None)
    began = time.process_time()

    class ByTheClock(TrainerCallback):
        done = 0.0

        def on_train_begin(self, args, state, control, lr_scheduler, **_):
            lr_scheduler.lr_lambdas = [self.rate] * len(lr_scheduler.lr_lambdas)

        def on_step_end(self, args, state, control, **_):
            self.done = max(
                state.global_step / state.max_steps, (time.process_time() - began) / (0.95 * job["seconds"])
            )
            control.should_training_stop |= self.done >= 1

        def rate(self, step):
            return max(0, min(self.done / WARM_UP, (1 - self.done) / (1 - WARM_UP)))

    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder, BATCH, num_iterations=PAIRS_A_TEXT // 2, report_to="none", save_strategy="no"
        )
        trainer = Trainer(model=model, args=arguments, train_dataset=rows)
        trainer.st_trainer.callback_handler.add_callback(ByTheClock())
        with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BF16, cache_enabled=False):
            trainer.train_embeddings(job["texts"], labels)
    trainer.train_classifier(job["texts"], labels)

    def predict(texts):
        if not names:
            return list(model.predict(texts))
        shares = model.predict_proba(texts, as_numpy=True)
        return names.inverse_transform(shares >= np.minimum(0.5, shares.max(axis=1, keepdims=True)))

    return predict, sum(each.numel() for each in model.model_body.parameters()), time.process_time() - began


def model2vec(job, cache):
    """Distil static embeddings from the encoder, once and outside the time, and train its classifier on them."""
    from model2vec import StaticModel
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    if not (folder := cache / job["encoder"].replace("/", "--")).exists():
        distill(job["encoder"], device="cpu").save_pretrained(folder)
    began = time.process_time()
    classifier = StaticModelForClassification.from_static_model(model=StaticModel.from_pretrained(folder))
    classifier.fit(job["texts"], job["labels"], device="cpu")
    pipeline = classifier.to_pipeline()

    def predict(texts):
        if not isinstance(job["labels"][0], list):
            return pipeline.predict(texts).tolist()
        shares = pipeline.predict_proba(texts)
        chosen = shares >= np.minimum(0.5, shares.max(axis=1, keepdims=True))
        return [np.array(pipeline.classes_)[row].tolist() for row in chosen]

    return predict, sum(each.numel() for each in classifier.parameters()), time.process_time() - began


def main():
    name, job_file, result_file, cache = sys.argv[1:]
    job = json.loads(Path(job_file).read_bytes())
    torch.set_num_threads(1)
    predict, parameters, seconds = {"setfit": setfit, "model2vec": model2vec}[name](job, Path(cache))
    predict(job["asked"][:2])  # the first call loads code, which the leaderboard does not time for `adapt` either
    began = time.process_time()
    found = predict(job["asked"])
    speed = len(found) / (time.process_time() - began)
    result = {"found": found, "parameters": parameters, "seconds": seconds, "speed": speed, "version": version(name)}
    Path(result_file).write_text(json.dumps(result))


if __name__ == "__main__":
    main()
