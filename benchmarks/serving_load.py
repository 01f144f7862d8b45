"""An open-loop load on a server at 127.0.0.1, as a process of its own. Prints one JSON line.

Each request has a time at which it is due, whatever became of the earlier ones, and its latency counts from then.
"""

import argparse
import gc
import itertools
import json
import random
import threading
import time
from http.client import HTTPConnection, HTTPException
from pathlib import Path

CONNECTIONS = 16
TIMEOUT_S = 10
MAX_SECONDS = 60


def load(port: int, path: str, bodies: list[bytes], rate: float, count: int, poisson: bool) -> dict[str, float]:
    rng = random.Random(0)
    gaps = (rng.expovariate(rate) if poisson else 1 / rate for _ in range(count))
    due = list(itertools.accumulate(gaps, initial=time.perf_counter() + 0.1))[1:]
    numbers, latencies = iter(range(count)), []

    def send() -> None:
        connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_S)
        for number in numbers:
            if max(due[number], time.perf_counter()) > due[0] + MAX_SECONDS:
                return
            time.sleep(max(0, due[number] - time.perf_counter()))
            try:
                connection.request("POST", path, bodies[number % len(bodies)], {"Content-Type": "application/json"})
                response = connection.getresponse()
                answer = response.read()
            except (OSError, HTTPException):
                connection.close()
                continue
            if response.status == 200 and b'"score"' in answer and b'"degraded":true' not in answer:
                latencies.append(time.perf_counter() - due[number])

    gc.disable()
    senders = [threading.Thread(target=send) for _ in range(CONNECTIONS)]
    for sender in senders:
        sender.start()
    for sender in senders:
        sender.join()
    answered = len(latencies) / (time.perf_counter() - due[0])
    # A lost request is slower than any answer.
    ordered = sorted(latencies) + [MAX_SECONDS] * (count - len(latencies))
    percentiles = {f"p{p}_ms": round(1000 * ordered[(count * p - 1) // 100], 1) for p in (50, 99)}
    return {"requests": count, "lost": count - len(latencies), "answered_per_s": round(answered, 1), **percentiles}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("port", int), ("path", str), ("bodies", Path), ("rate", float), ("count", int)):
        parser.add_argument(name, type=kind)
    parser.add_argument("--poisson", action="store_true", help="space requests at random, and not evenly")
    given = parser.parse_args()
    lines = given.bodies.read_bytes().splitlines()
    print(json.dumps(load(given.port, given.path, lines, given.rate, given.count, given.poisson)))
