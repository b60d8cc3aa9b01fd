import asyncio
import itertools

import uvloop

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
