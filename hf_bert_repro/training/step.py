"""One optimiser step over a global batch, without waiting for the device.

Gradients are summed over the processes once, after the last micro-batch, and not by DistributedDataParallel during the
backward pass. That gives up overlapping the two. In return a process that runs out of memory can retry on its own,
shares need not be equal, parameters that a task does not use need no care, and XLA takes the same path.
"""

from dataclasses import dataclass
from typing import Any

import torch

from hf_bert_repro.batch import Batch, Objective
from hf_bert_repro.errors import RunFailed, UserError
from hf_bert_repro.recipe.training import TrainingRecipe
from hf_bert_repro.training.batches import Batches, Draw, fitting_micro_batch
from hf_bert_repro.training.memory import keep_freed_memory
from hf_bert_repro.training.optimizers import clip_gradients, make_optimizer, set_rate
from hf_bert_repro.training.plan import Progress, Stage
from hf_bert_repro.training.runtime import Runtime, is_out_of_memory


@dataclass(frozen=True)
class StepResult:
    terms: list[str]
    values: torch.Tensor  # on the device: this process's part of each term's mean loss, then the gradient's norm
    tokens: int  # on this process


class Stepper:
    def __init__(self, model: torch.nn.Module, objective: Objective, recipe: TrainingRecipe, runtime: Runtime) -> None:
        if not objective.splittable and (runtime.processes > 1 or recipe.training.micro_batch_size):
            raise UserError("This objective needs each batch whole. Use one process, and no training.micro_batch_size.")
        self.model = runtime.place(model).train()
        self.optimizer = make_optimizer(model, recipe.optimizer)
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self._objective, self._recipe, self._runtime = objective, recipe, runtime
        self._forward: Any = torch.compile(model, dynamic=False) if runtime.compile else model
        self._parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self._batches = Batches(runtime, recipe.training.seed)
        self._micro_batch_sizes: dict[int, int] = {}  # by phase
        if runtime.device.type == "cpu":
            keep_freed_memory()
        if runtime.processes > 1:
            with torch.no_grad():  # one seed does not give the same weights on different processors
                for parameter in model.parameters():
                    parameter.copy_(runtime.add_up(parameter * float(runtime.is_main)))
            runtime.end_graph()

    def step(self, stage: Stage, progress: Progress, rate: float) -> StepResult:
        runtime = self._runtime
        has_share = runtime.rank < stage.batch_size
        batches = self._draw(stage, progress)
        counts = [self._objective.counts(batch) for batch in batches]
        terms = list(counts[0])
        # Every target weighs the same, whichever micro-batch it is in: a mean of means would not give that.
        own = [float(has_share * sum(count[term] for count in counts)) for term in terms]
        numbers = runtime.send(runtime.pin({"counts": torch.tensor(own), "rate": torch.tensor([rate])}))
        weights = has_share / runtime.add_up(numbers["counts"]).clamp(min=1)  # [terms]

        while True:
            try:
                runtime.seed_dropout(self._recipe.training.seed, progress.step)
                losses = self._accumulate(batches, terms, weights)
                break
            except RuntimeError as error:
                self.optimizer.zero_grad()
                if not self._objective.splittable and is_out_of_memory(error):
                    raise RunFailed("Out of memory, with a batch that cannot be split. Lower --batch-size.") from error
                size = runtime.smaller_batch(self._micro_batch_sizes[progress.phase], error)
                self._micro_batch_sizes[progress.phase] = size
                batches = self._draw(stage, progress)

        self._add_up_gradients()
        self.scaler.unscale_(self.optimizer)
        norm = clip_gradients(self._parameters, self._recipe.optimizer.clip)
        if self.scaler.is_enabled():  # an overflow is routine: the scaler skips that update and lowers its scale
            norm = norm.nan_to_num(nan=0, posinf=0)
        set_rate(self.optimizer, numbers["rate"][0] if runtime.is_xla else rate)  # XLA would compile a number in
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        values = torch.cat([losses, norm[None]])
        runtime.end_graph()
        return StepResult(terms, values, has_share * sum(batch["token_count"] for batch in batches))

    def close(self) -> None:
        self._batches.close()

    def _draw(self, stage: Stage, progress: Progress) -> list[Batch]:
        if progress.phase not in self._micro_batch_sizes:
            asked = self._recipe.training.micro_batch_size if self._objective.splittable else stage.batch_size
            size = asked or fitting_micro_batch(self._runtime, self.model.config, stage)
            self._micro_batch_sizes[progress.phase] = min(size, stage.batch_size)
        size = self._micro_batch_sizes[progress.phase]
        return self._batches.get(Draw(stage, progress.first_epoch, progress.position, size))

    def _accumulate(self, batches: list[Batch], terms: list[str], weights: torch.Tensor) -> torch.Tensor:
        total = torch.zeros_like(weights)
        for index, batch in enumerate(batches):
            if index:
                self._runtime.end_graph()
            with self._runtime.autocast():
                sums = self._objective.losses(self._forward, self._runtime.send(batch))
            losses = torch.stack([sums[term].float() for term in terms]) * weights  # [terms]
            self.scaler.scale(losses.sum()).backward()
            total = total + losses.detach()
        return total

    def _add_up_gradients(self) -> None:
        if self._runtime.processes == 1:
            return
        # Every process has run the same model on at least one example, so the same parameters have gradients.
        used = [(parameter, parameter.grad) for parameter in self._parameters if parameter.grad is not None]
        total = self._runtime.add_up(torch.cat([gradient.reshape(-1) for _, gradient in used]))
        for (parameter, _), part in zip(used, total.split([gradient.numel() for _, gradient in used]), strict=True):
            parameter.grad = part.view_as(parameter)
