"""Take one optimiser step over a global batch, without waiting for the device."""

from contextlib import nullcontext
from dataclasses import dataclass

import torch

from hf_bert_repro.batch import Batch, Objective
from hf_bert_repro.devices.memory import keep_freed_memory
from hf_bert_repro.devices.runtime import Runtime, is_out_of_memory
from hf_bert_repro.errors import RunFailed, UserError
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.training.batches import Batches, BatchRequest, initial_micro_batch_size
from hf_bert_repro.training.engines import make_engine
from hf_bert_repro.training.optimizers import clip_gradients, make_optimizer, set_learning_rate
from hf_bert_repro.training.plan import Progress, Stage


@dataclass(frozen=True)
class StepResult:
    terms: list[str]
    values: torch.Tensor  # on the device: this process's part of each term's mean loss, then the gradient's norm
    tokens: int  # on this process


class Stepper:
    def __init__(self, model: torch.nn.Module, objective: Objective, recipe: TrainingRecipe, runtime: Runtime) -> None:
        if not objective.splittable and (runtime.processes > 1 or recipe.training.micro_batch_size):
            raise UserError("This objective needs each batch whole. Use one process, and no training.micro_batch_size.")
        self.engine = make_engine(model, objective, runtime)
        self.model = self.engine.model
        self.optimizer = make_optimizer(self.model, recipe.optimizer)
        self.engine.start(self.optimizer)
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self._objective, self._recipe, self._runtime = objective, recipe, runtime
        self._parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self._batches = Batches(runtime, recipe.training.seed)
        self._micro_batch_sizes: dict[int, int] = {}  # by phase
        if runtime.device.type == "cpu":
            keep_freed_memory()

    def step(self, stage: Stage, progress: Progress, rate: float) -> StepResult:
        runtime = self._runtime
        has_share = runtime.rank < stage.batch_size
        batches = self._micro_batches(stage, progress)
        counts = [self._objective.counts(batch) for batch in batches]
        terms = list(counts[0])
        # Every target weighs the same, whichever micro-batch it is in: a mean of means would not give that.
        own = [float(has_share * sum(count[term] for count in counts)) for term in terms]
        numbers = runtime.send(runtime.pin({"counts": torch.tensor(own), "rate": torch.tensor([rate])}))
        weights = has_share / runtime.all_reduce_sum(numbers["counts"]).clamp(min=1)  # [terms]

        while True:
            failed = False
            try:
                runtime.seed_dropout(self._recipe.training.seed, progress.step)
                passes = self.engine.passes(stage, self._micro_batch_sizes[progress.phase], len(batches))
                losses = self._accumulate(batches, terms, weights, passes)
            except RuntimeError as error:
                if not self._objective.splittable and is_out_of_memory(error):
                    raise RunFailed("Out of memory, with a batch that cannot be split. Lower --batch-size.") from error
                size = runtime.smaller_batch(self._micro_batch_sizes[progress.phase], error)
                self._micro_batch_sizes[progress.phase] = size
                batches, failed = self._micro_batches(stage, progress), True
            if not self.engine.finish(failed=failed):
                break
            self.optimizer.zero_grad()

        self.scaler.unscale_(self.optimizer)
        norm = clip_gradients(self._parameters, self._recipe.optimizer.clip)
        if self.scaler.is_enabled():  # an overflow is routine: the scaler skips that update and lowers its scale
            norm = norm.nan_to_num(nan=0, posinf=0)
        # XLA would compile a plain number into its graph.
        set_learning_rate(self.optimizer, numbers["rate"][0] if runtime.is_xla else rate)
        with runtime.autocast() if runtime.precision == "bf16" else nullcontext():  # for Muon's products
            self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        values = torch.cat([losses, norm[None]])
        runtime.end_graph()
        return StepResult(terms, values, has_share * sum(batch["token_count"] for batch in batches))

    def close(self) -> None:
        self._batches.close()
        self.engine.close()

    def _micro_batches(self, stage: Stage, progress: Progress) -> list[Batch]:
        if progress.phase not in self._micro_batch_sizes:
            asked = self._recipe.training.micro_batch_size if self._objective.splittable else stage.batch_size
            size = asked or initial_micro_batch_size(self._runtime, self.model.config, stage)
            self._micro_batch_sizes[progress.phase] = self.engine.first_micro_batch_size(
                stage, min(size, stage.batch_size)
            )
        size = self._micro_batch_sizes[progress.phase]
        return self._batches.get(BatchRequest(stage, progress.first_epoch, progress.position, size))

    def _accumulate(self, batches: list[Batch], terms: list[str], weights: torch.Tensor, passes: int) -> torch.Tensor:
        runtime, total = self._runtime, torch.zeros_like(weights)
        for index in range(passes):
            if index:
                runtime.end_graph()
            batch, share = (batches[index], weights) if index < len(batches) else (batches[0], 0 * weights)
            with runtime.autocast():
                losses = self.engine.forward(runtime.send(batch), terms, last=index == passes - 1) * share  # [terms]
            self.scaler.scale(losses.sum() * runtime.processes).backward()  # the engines average, and we want the sum
            total = total + losses.detach()
        return total
