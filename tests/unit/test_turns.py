import asyncio
import itertools
import socket
import time
from contextlib import ExitStack
from functools import partial

import uvloop
from uvicorn import Config
from uvicorn.server import ServerState

from logitd.web.connection import Connection, accept_queue
from logitd.web.service import OncePerTurn


def test_a_result_is_shared_only_by_requests_that_were_already_waiting():
    clock = itertools.count()
    results = OncePerTurn(lambda name: next(clock))

    async def request(name):
        return results[name]

    async def serve():
        waiting = [asyncio.create_task(request(name)) for name in "aab"]
        first = results["a"]
        later = asyncio.create_task(request("a"))
        return [first, *await asyncio.gather(*waiting, later)]

    assert uvloop.run(serve()) == [0, 0, 0, 1, 2]


def test_a_new_caller_does_not_wait_a_long_turn_for_each_one_before_it(monkeypatch):
    config, state = Config(lambda: None, log_config=None, ws="none"), ServerState()

    async def turns_until_all_are_accepted(listener):
        new_connection = partial(Connection, config, state, {})
        server = await asyncio.get_running_loop().create_server(new_connection, sock=listener)
        turns = 0
        while len(state.connections) < 60:
            time.sleep(0.03)  # as a large batch holds the loop
            await asyncio.sleep(0)
            turns += 1
        server.close()
        for connection in list(state.connections):
            connection.drop()
        return turns

    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as callers:
        monkeypatch.setattr(accept_queue, "listeners", [listener])
        for _ in range(60):
            callers.enter_context(socket.create_connection(listener.getsockname()))
        assert uvloop.run(turns_until_all_are_accepted(listener)) < 20
