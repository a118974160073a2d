"""Keys, limits, batches, logs and stopping. Every socket here is on loopback."""

import asyncio
import json
import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from inspect import signature

import pytest

from hf_bert_repro import UserError, predict
from hf_bert_repro.cli import serving as cli_module
from hf_bert_repro.commands.serve import serve
from hf_bert_repro.prediction.predicting import Heads
from hf_bert_repro.serving import application, batching
from hf_bert_repro.serving.access import Access, Address
from hf_bert_repro.serving.protocol import Refusal
from hf_bert_repro.tasks.examples import Text
from tests.support.processes import PATIENCE, command
from tests.support.tasks import reviews

BODY = b'{"inputs": "good day"}'


def send(url, content=BODY, path="/predict", **headers):
    connection = HTTPConnection(url.removeprefix("http://"), timeout=PATIENCE)
    try:
        connection.request("GET" if content is None else "POST", path, content, headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


def connect(url):
    return socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), PATIENCE)


def begin(url):
    """Return a connection whose request has been admitted, and whose body the server is waiting for."""
    connection = connect(url)
    connection.sendall(b"POST /predict HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY))
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    return connection


def status_of(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7"])
def test_any_address_but_loopback_needs_a_key(host, monkeypatch, capsys):
    address = Address(socket.AF_INET, (host, 8080))  # only the rule is asked, so nothing is bound
    with pytest.raises(UserError, match="needs a key"):
        Access.choose(address, None, False)
    with pytest.raises(UserError, match="is empty"):
        Access.choose(address, " ", False)
    assert Access.choose(address, None, True).key is None
    assert "Anyone who can reach" in capsys.readouterr().err
    monkeypatch.setenv("BERT_REPRO_API_KEY", "sesame\n")
    assert Access.choose(address, None, False).key == b"sesame"


def test_the_rule_is_applied_before_a_socket_is_made(monkeypatch):
    monkeypatch.setattr("hf_bert_repro.serving.server.bound_socket", lambda _: pytest.fail("It would have listened."))
    with pytest.raises(UserError, match="needs a key"):
        serve("unread", host="0.0.0.0")
    assert Address.resolve(signature(serve).parameters["host"].default, 0).is_loopback
    assert Address.resolve("localhost", 0).is_loopback


def test_a_key_guards_everything_but_health(start):
    url = start("classes", api_key="sesame")
    for headers in ({}, {"Authorization": "Bearer sesam"}, {"Authorization": "Bearer é"}, {"Authorization": "sesame"}):
        assert send(url, **headers)[0] == send(url, None, "/info", **headers)[0] == 401
    assert send(url, Authorization="Bearer sesame", Host="models.example")[0] == send(url, None, "/health")[0] == 200


def test_with_no_key_only_loopbacks_names_are_answered(urls):
    hosts = {"localhost:8080": 200, "[::1]:8080": 200, "pages.example": 403, "127.0.0.1.pages.example": 403}
    assert {host: send(urls("classes"), Host=host)[0] for host in hosts} == hosts


def test_a_port_in_use_is_refused_before_the_model_is_read(urls):
    with pytest.raises(UserError, match="Choose another --port"):
        serve("unread", port=int(urls("classes").rpartition(":")[2]))


def test_an_oversized_request_is_refused_before_it_has_all_come(urls):
    starts = {
        b"Content-Length: 9000000000\r\n\r\n": 413,
        b"Transfer-Encoding: chunked\r\n\r\n" + (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 31: 413,
    }
    for rest, status in starts.items():
        (connection := connect(urls("classes"))).sendall(b"POST /predict HTTP/1.1\r\n" + rest)
        assert status_of(connection) == status
    assert send(urls("classes"), b" " * 3_000_000)[0] == 413
    with connect(urls("classes")) as connection, pytest.raises(ConnectionError):  # noqa: PT012
        connection.sendall(b"POST /predict HTTP/1.1\r\nCookie: ")
        for _ in range(500):
            connection.sendall(b"a" * 100_000)
    assert send(urls("classes"))[0] == 200


def test_overload_is_refused_at_once_and_passes(start, monkeypatch):
    url = start("classes", max_concurrent_requests=2)
    held = [begin(url), begin(url)]
    status, error = send(url)
    assert (status, error["error_type"], send(url, None, "/health")[0]) == (429, "Overloaded", 200)
    for connection in held:
        connection.sendall(BODY)
        assert status_of(connection) == 200
    monkeypatch.setattr(application, "_SECONDS_FOR_A_BODY", 0.05)
    assert [status_of(begin(url)) for _ in range(3)] == [408] * 3
    monkeypatch.undo()
    assert send(url)[0] == 200


def test_concurrent_clients_each_get_their_own_answer(models, urls):
    texts = [row["text"] for row in reviews(64)]
    with ThreadPoolExecutor(16) as pool:
        found = pool.map(lambda text: send(urls("classes"), json.dumps({"inputs": text}))[1][0]["score"], texts)
    assert list(found) == pytest.approx([each["score"] for each in predict(models("classes"), texts)], abs=1e-5)


def run_together(work, *requests):
    async def run():
        with closing(batching.Batcher(work)) as batcher:
            calls = (batcher(list(map(Text, texts))) for texts in requests)
            return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(run())


def test_waiting_requests_share_a_batch_and_a_large_one_takes_turns(monkeypatch):
    batches = []

    def work(examples):
        assert threading.current_thread() is not threading.main_thread()
        batches.append("".join(each.text for each in examples))
        return [each.text.upper() for each in examples]

    monkeypatch.setattr(batching, "_INPUTS_A_TURN", 4)
    monkeypatch.setattr(batching, "MOST_WAITING", 12)
    *found, refused = run_together(work, "abcdefghi", "x", "yz", "!")
    assert (found, refused.status) == ([list("ABCDEFGHI"), ["X"], ["Y", "Z"]], 429)
    assert batches == ["abcd", "xyz", "efgh", "i"]


def test_clients_that_ask_again_end_up_in_one_batch(monkeypatch):
    sizes = []

    def work(examples):
        sizes.append(len(examples))
        time.sleep(0.05)
        return examples

    async def client(batcher, delay, requests):
        for _ in range(delay):  # in turns of the loop, so that a busy machine changes nothing
            await asyncio.sleep(0)
        for _ in range(requests):
            await batcher([Text("a")])
            await asyncio.sleep(0)

    async def run():
        with closing(batching.Batcher(work)) as batcher:
            await asyncio.gather(client(batcher, 0, 3), client(batcher, 3, 2))

    monkeypatch.setattr(batching, "_LONGEST_PAUSE", 1)
    asyncio.run(run())
    assert sizes == [1, 2, 2]


def test_a_request_that_fails_does_not_fail_its_neighbours():
    first, failed, last = run_together(lambda examples: [int(each.text) for each in examples], "1", "2x", "3")
    assert (first, last, isinstance(failed, Refusal) and failed.status) == ([1], [3], 424)


def test_no_text_is_logged(start, capfd, caplog, monkeypatch):
    url = start("classes")
    assert send(url, json.dumps({"inputs": "secret😀"}), "/predict?q=secret")[0] == 200
    assert send(url, '{"inputs": {"secret": 1}}')[0] == 422
    monkeypatch.setattr(Heads, "predict", lambda _, examples, *__: int(examples[0].text))
    status, error = send(url, '{"inputs": "secret"}')
    assert (status, error["error_type"]) == (424, "Backend")
    log = "".join(capfd.readouterr()) + caplog.text
    assert ("ValueError" in log, "secret" in log + error["error"]) == (True, False)


def test_sigterm_finishes_the_requests_in_progress(models, forks):
    child = forks.one(command, "serve", models("classes"), "--port", 0)
    assert child.wait_until(lambda: "Ctrl-C" in child.stderr), child.stderr
    url = re.search(r"http://127\.0\.0\.1:\d+", child.stderr)[0]
    with connect(url) as idle:
        connection = begin(url)
        child.send(signal.SIGTERM)
        assert idle.recv(1) == b""  # it has begun to stop
    connection.sendall(BODY)
    assert (status_of(connection), child.wait()) == (200, 0)


def test_the_flags_are_the_functions_arguments():
    flags, arguments = (signature(each).parameters for each in (cli_module.serve, serve))
    assert {name: each.default for name, each in flags.items()} == {name: arguments[name].default for name in arguments}
