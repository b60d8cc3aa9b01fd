import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.faults.sizes import size
from tests.servers import new_name, ok
from tests.tables import PEOPLE, PERSON


def test_simultaneous_trainings_get_distinct_numbers(server):
    name = new_name()

    def train(_):
        while (answer := server.try_train(PEOPLE, name, target="sex")).status_code == 429:
            assert answer.headers["Retry-After"]
            time.sleep(0.1)
        return ok(answer, 201)["version"]

    with ThreadPoolExecutor(32) as pool:
        assert sorted(pool.map(train, range(32))) == list(range(1, 33))


def test_promotion_racing_deletion_never_leaves_an_alias_pointing_at_nothing(server):
    model, export = f"/models/{new_name()}", server.get("/models/people/export").content
    ok(server.post(f"{model}/import", export), 201)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(size(15, 300)):
            number = ok(server.post(f"{model}/import", export), 201)["version"]
            promotion = pool.submit(server.put, f"{model}/aliases/live", json={"version": number})
            deletion = pool.submit(server.delete, f"{model}/versions/{number}")
            statuses = (promotion.result().status_code, deletion.result().status_code)
            assert statuses in [(200, 409), (404, 204)]
            ok(server.post(f"{model}/predict", json={"features": PERSON}))


def test_after_a_move_no_worker_answers_with_the_old_version_and_none_drops_a_request(server):
    name, stop = new_name(), threading.Event()
    for _ in range(2):
        server.train(PEOPLE, name, target="sex")

    def load():
        answered = 0
        while not stop.is_set():
            answered += server.predict(name, PERSON)["label"]
        return answered

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(load) for _ in range(3)]
        try:
            for swap in range(size(20, 500)):
                ok(server.put(f"/models/{name}/aliases/live", json={"version": swap % 2 + 1}))
                assert {server.predict(name, PERSON)["version"] for _ in range(4)} == {swap % 2 + 1}
        finally:
            stop.set()
    assert all(caller.result() > 0 for caller in callers)
