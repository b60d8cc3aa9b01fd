"""Clocks, memory, load and result tables."""

import contextlib
import json
import statistics
import subprocess
import threading
import time

import psutil
import requests

_WRK_REPORT = """
done = function(summary, latency)
  local failed = summary.errors.status + summary.errors.timeout + summary.errors.read
  io.write(string.format('\\n{"rate": %f, "p99": %f, "failed": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000, failed))
end
"""


def seconds(function, repeats=5):
    return race({"it": function}, repeats)["it"]


def race(functions, rounds=5, pause=0.0):
    """Each one's median time after a first run. They take turns, so a slow minute hits all."""
    times = {name: [] for name in functions}
    for _ in range(1 + rounds):
        for name, function in functions.items():
            time.sleep(pause)  # BLAS threads spin for a while after their work
            started = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def megabytes(pid):
    """Of a process and its descendants. As PSS, which counts a shared page once."""
    total, root = 0, psutil.Process(pid)
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e6


@contextlib.contextmanager
def meanwhile(function, pause=0.0):
    """Call a function again and again during the block, and collect its results."""
    results, stop = [], threading.Event()

    def repeat():
        while not stop.wait(pause):
            results.append(function())

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield results
    finally:
        stop.set()
        thread.join()


def peak_megabytes(pid, function):
    with meanwhile(lambda: megabytes(pid), pause=0.01) as samples:
        function()
    return max(samples)


def load(home, url, body, headers, duration=4, connections=16):
    """Requests per second and p99 in milliseconds, from wrk on the second core."""
    script = home / "wrk.lua"
    script.write_text(f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(body)}]==]\n{_WRK_REPORT}')
    command = [*f"taskset -c 1 wrk -t1 -c{connections} -d{duration}s -s".split(), script]
    for name, value in ({"Content-Type": "application/json"} | headers).items():
        command += ["-H", f"{name}: {value}"]
    result = json.loads(subprocess.check_output([*command, url]).splitlines()[-1])
    assert not result["failed"], f"{url} failed {result['failed']} requests"
    return result["rate"], result["p99"]


def median_loads(home, calls, headers, rounds=5):
    """For each (server, path, body), its median rate and p99. They take turns."""
    for server, path, body in calls.values():
        server.wait_for(path, body)
    results = [
        {name: load(home, s.url + path, body, headers) for name, (s, path, body) in calls.items()}
        for _ in range(rounds)
    ]
    return {name: medians(each[name] for each in results) for name in calls}


def medians(rows):
    return [statistics.median(values) for values in zip(*rows, strict=True)]


def heading(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(_shown, cells)), "|", flush=True)


def _shown(cell):
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"


def p99_during(work, url, body, headers):
    """The p99, in milliseconds, of one caller's requests while some work is done three times."""
    with requests.Session() as session:

        def timed():
            started = time.perf_counter()
            session.post(url, json=body, headers=headers).raise_for_status()
            return time.perf_counter() - started

        with meanwhile(timed, pause=0.005) as times:
            for _ in range(3):
                work()
    return statistics.quantiles(times, n=100)[-1] * 1000
