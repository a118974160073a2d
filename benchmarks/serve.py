"""Time `serve` with many clients against `Predictor` on the same texts in bulk, and watch its memory.

    python -m benchmarks.serve MODEL banking77/test.csv [--clients 32] [--requests 100000] [--rounds 10]

Each client keeps one connection on loopback, and sends one text a request. Rounds of the two take turns. Wall time
counts the clients too where they share a core with the server, so each side's own processor time is also given.
"""

import argparse
import asyncio
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice

import psutil

from hf_bert_repro import Predictor, inspect

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_BEST_LABEL = re.compile(rb'"label":("(?:[^"\\]|\\.)*")')


@contextmanager
def server(model: str) -> Iterator[tuple[psutil.Process, int]]:
    """Yield the server's process and its port."""
    command = [sys.executable, "-m", "hf_bert_repro", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                if found := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                    yield psutil.Process(process.pid), int(found[1])
                    return
                print(line, end="", file=sys.stderr)
            sys.exit("The server did not start.")
        finally:
            process.terminate()


async def ask(port: int, texts: list[str], clients: int) -> tuple[list[str | None], list[float]]:
    """Return each text's best label, or None after an error, and the seconds that each request took."""
    labels: list[str | None] = [None] * len(texts)
    seconds: list[float] = []
    left = enumerate(texts)

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, text in left:
            body, began = json.dumps({"inputs": text}).encode(), time.perf_counter()
            head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            writer.write(head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(_LENGTH.search(head)[1]))
            seconds.append(time.perf_counter() - began)
            if head.startswith(b"HTTP/1.1 200"):
                labels[number] = json.loads(_BEST_LABEL.search(body)[1])
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return labels, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("file")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    rows = [row["text"] for row in inspect("classify", options.file, rows=True)]
    texts, predictor = list(islice(cycle(rows), options.requests // options.rounds)), Predictor(options.model)
    times: dict[str, list[float]] = {"bulk wall": [], "bulk processor": [], "serve wall": [], "serve processor": []}
    latencies, megabytes, errors, other_labels = [], [], 0, 0
    with server(options.model) as (process, port):
        list(predictor(texts[:500]))
        asyncio.run(ask(port, texts[:500], options.clients))
        for _ in range(options.rounds):
            wall, processor = time.perf_counter(), time.process_time()
            expected = [each["label"] for each in predictor(texts)]
            times["bulk wall"].append(time.perf_counter() - wall)
            times["bulk processor"].append(time.process_time() - processor)

            wall, processor = time.perf_counter(), sum(process.cpu_times()[:2])
            labels, seconds = asyncio.run(ask(port, texts, options.clients))
            times["serve wall"].append(time.perf_counter() - wall)
            times["serve processor"].append(sum(process.cpu_times()[:2]) - processor)
            latencies += seconds
            megabytes.append(process.memory_info().rss / 1e6)
            errors += labels.count(None)
            other_labels += sum(found not in (None, label) for found, label in zip(labels, expected, strict=True))

    print("| Texts a second, by | `Predictor` in bulk | `serve` | Ratio: median (range) |\n|---|---|---|---|")
    for clock in ("processor", "wall"):
        bulk, served = times[f"bulk {clock}"], times[f"serve {clock}"]
        ratios = [one / other for one, other in zip(bulk, served, strict=True)]
        rates = " | ".join(f"{len(texts) / statistics.median(each):,.0f}" for each in (bulk, served))
        print(f"| {clock} time | {rates} | {statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f}) |")
    median, slow = (1000 * statistics.quantiles(latencies, n=100)[place] for place in (49, 98))
    print(f"\n{len(latencies):,} requests: {errors:,} errors, and {other_labels:,} labels other than `Predictor`'s.")
    print(f"Latency: median {median:.1f} ms, 99th percentile {slow:.1f} ms.")
    print(f"The server's memory after each round, in MB: {', '.join(f'{each:.0f}' for each in megabytes)}.")


if __name__ == "__main__":
    main()
