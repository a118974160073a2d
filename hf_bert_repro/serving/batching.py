"""Gather the inputs of concurrent requests into batches, for the one thread that runs the model."""

import asyncio
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, NamedTuple, Protocol, TypeVar

from hf_bert_repro.console import say, silently
from hf_bert_repro.serving.protocol import Refusal

MOST_WAITING = 16_384  # inputs, over all requests

# A turn holds this much at most, so that a large request delays the others only briefly.
_INPUTS_A_TURN, _CHARACTERS_A_TURN = 128, 32_000
_LONGEST_PAUSE = 0.01  # seconds


class Input(Protocol):
    @property
    def size(self) -> int:
        """Return the length in characters."""


InputT = TypeVar("InputT", bound=Input)
ResultT = TypeVar("ResultT")


class _Share(NamedTuple):
    """The inputs that one request has waiting for a turn."""

    inputs: Sequence[Input]
    characters: int
    results: asyncio.Future


class Batcher(Generic[InputT, ResultT]):
    """A queue in front of `work`, which returns one result for each input.

    An idle model starts at once, and what arrives meanwhile is its next batch.
    """

    def __init__(self, work: Callable[[list[InputT]], list[ResultT]]) -> None:
        self._work = work
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="bert-repro model")
        self._queue: deque[_Share] = deque()
        self._waiting = 0
        self._turns: asyncio.Task[None] | None = None
        self._expected, self._gathered = 0, asyncio.Event()  # the requests that a pause waits for, and their arrival

    async def __call__(self, inputs: Sequence[InputT]) -> list[ResultT]:
        if self._waiting + len(inputs) > MOST_WAITING:
            raise Refusal(429, "The model is overloaded. Try again in a moment.")
        self._waiting += len(inputs)
        try:
            results: list[ResultT] = []
            while len(results) < len(inputs):
                share = _next_share(inputs[len(results) : len(results) + _INPUTS_A_TURN])
                self._queue.append(share)
                if self._turns is None:
                    self._turns = asyncio.create_task(self._take_turns())
                elif len(self._queue) >= self._expected or self._waiting >= _INPUTS_A_TURN:
                    self._gathered.set()
                results += await share.results
            return results
        finally:
            self._waiting -= len(inputs)

    def warm_up(self, example: InputT) -> None:
        """Run the model once, so that a broken one fails at the start and the first request is not slow."""
        self._thread.submit(self._run, [example]).result()

    def close(self) -> None:
        self._thread.shutdown()

    def _run(self, inputs: list[InputT]) -> list[ResultT]:
        with silently():  # warnings quote texts
            return self._work(inputs)

    async def _take_turns(self) -> None:
        try:
            while self._queue:
                turn = [self._queue.popleft()]
                count, characters = len(turn[0].inputs), turn[0].characters
                while self._queue:
                    count, characters = count + len(self._queue[0].inputs), characters + self._queue[0].characters
                    if count > _INPUTS_A_TURN or characters > _CHARACTERS_A_TURN:
                        break
                    turn.append(self._queue.popleft())
                began = time.monotonic()
                await self._answer(turn)
                if self._queue and self._waiting < _INPUTS_A_TURN:
                    await self._pause(len(turn), min(_LONGEST_PAUSE, (time.monotonic() - began) / 2))
        finally:
            self._turns = None

    async def _pause(self, answered: int, seconds: float) -> None:
        """Give the clients that were just answered a moment to ask again, or they would take turns in half batches."""
        self._expected = len(self._queue) + answered
        self._gathered.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._gathered.wait(), seconds)

    async def _answer(self, turn: Sequence[_Share]) -> None:
        inputs: list = [each for share in turn for each in share.inputs]
        try:
            results = await asyncio.get_running_loop().run_in_executor(self._thread, self._run, inputs)
        except Exception as error:
            if len(turn) > 1:  # one request must not fail its neighbours
                for share in turn:
                    await self._answer([share])
            elif not turn[0].results.cancelled():
                turn[0].results.set_exception(failure(error))
            return
        start = 0
        for share in turn:
            if not share.results.cancelled():
                share.results.set_result(results[start : start + len(share.inputs)])
            start += len(share.inputs)


def failure(error: Exception) -> Refusal:
    """Log where an unexpected error arose, and return the client's answer. Its message may quote a text."""
    name = type(error).__name__
    say(f"A request failed with {name}:\n{''.join(traceback.format_tb(error.__traceback__)).rstrip()}")
    return Refusal(424, f"The model failed on this request, with {name}. `predict` or `embed` shows why.")


def _next_share(inputs: Sequence[Input]) -> _Share:
    """Return as many of the first inputs as fit in a turn, and at least one."""
    count, characters = 1, inputs[0].size
    while count < len(inputs) and characters + inputs[count].size <= _CHARACTERS_A_TURN:
        count, characters = count + 1, characters + inputs[count].size
    return _Share(inputs[:count], characters, asyncio.get_running_loop().create_future())
