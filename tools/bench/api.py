"""Figures about `runsbx serve`: a crowd of sandboxes, and what the API adds to the command line."""

import base64
import ctypes
import http.client
import json
import math
import os
import secrets
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

from inputs import Inputs
from peers import checked, libc
from timing import DEADLINE, ENVIRONMENT, Failure, Peer

CROWD = 1000
AT_ONCE = 50
WARM_UP = 200
PAIRS = 200
MOST_OVERHEAD = 2
SETTLING_SECONDS = 10
# What the allocator may keep for itself after the warm-up.
SLACK_KIB = 2048

COMMAND = ["/bin/echo", "ready"]
OUTPUT = b"ready\n"
FRAME = struct.Struct(">BI")
PR_SET_CHILD_SUBREAPER = 36


class Server:
    def __init__(self, peer: Peer, folder: Path) -> None:
        self.runsbx, self.folder, self.state = peer.prefix[0], folder, folder / "api-state"
        self.key = secrets.token_hex(20)
        self.environment = ENVIRONMENT | {"RUNSBX_STATE_DIR": str(self.state)}
        self.process = subprocess.Popen(
            [self.runsbx, "serve", "--listen=127.0.0.1:0", "-q"], cwd=folder, text=True,
            env=self.environment | {"RUNSBX_API_KEY": self.key}, stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE)
        url = self.process.stdout.readline() if self.process.stdout else ""
        if not url:
            raise Failure("the server did not start")
        self.port = int(url.rpartition(":")[2])

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE))

    def verb(self, *words: str) -> bytes:
        result = subprocess.run([self.runsbx, *words], cwd=self.folder, env=self.environment,
                                stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode != 0:
            raise Failure(f"runsbx {words[0]}: {result.stderr.decode(errors='replace')}")
        return result.stdout

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()
        if left := [sandbox["id"] for sandbox in json.loads(self.verb("list", "--json"))]:
            self.verb("delete", "--force", *left)


@contextmanager
def adopting_orphans() -> Iterator[None]:
    """Detached sandboxes so become this process's children, and can be counted."""
    checked("prctl", libc.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)))
    try:
        yield
    finally:
        checked("prctl", libc.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0)))


def ask(connection: http.client.HTTPConnection, method: str, path: str, body: bytes,
        headers: dict[str, str]) -> bytes:
    try:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        content = reply.read()
    except (OSError, http.client.HTTPException) as error:
        raise Failure(f"{method} {path}: {error!r}") from error
    if reply.status >= 300:
        raise Failure(f"{method} {path}: {reply.status} {content[:200]!r}")
    return content


def messages(stream: bytes) -> Iterator[Any]:
    while stream:
        end = FRAME.size + FRAME.unpack_from(stream)[1]
        yield json.loads(stream[FRAME.size:end])
        stream = stream[end:]


def run_command(connection: http.client.HTTPConnection, sandbox: dict[str, str]) -> None:
    start = json.dumps({"process": {"cmd": COMMAND[0], "args": COMMAND[1:]}}).encode()
    stream = ask(connection, "POST", "/process.Process/Start", FRAME.pack(0, len(start)) + start,
                 {"Content-Type": "application/connect+json", "E2b-Sandbox-Port": "49983",
                  "E2b-Sandbox-Id": sandbox["sandboxID"],
                  "X-Access-Token": sandbox["envdAccessToken"]})
    events = [message["event"] for message in messages(stream) if "event" in message]
    output = b"".join(base64.b64decode(event.get("data", {}).get("stdout", "")) for event in events)
    statuses = [event["end"].get("exitCode", 0) for event in events if "end" in event]
    if (output, statuses) != (OUTPUT, [0]):
        raise Failure(f"the command went wrong: {stream[-300:]!r}")


def through_api(server: Server, connection: http.client.HTTPConnection) -> float:
    """Seconds to create a sandbox, run the command and kill it."""
    start, headers = time.perf_counter(), {"X-API-Key": server.key}
    sandbox = json.loads(ask(connection, "POST", "/v2/sandboxes", b'{"templateID": "base"}',
                             headers | {"Content-Type": "application/json"}))
    run_command(connection, sandbox)
    ask(connection, "DELETE", f"/sandboxes/{sandbox['sandboxID']}", b"", headers)
    return time.perf_counter() - start


def through_verbs(server: Server) -> float:
    start = time.perf_counter()
    server.verb("run", "bench", "--detach")
    if (output := server.verb("exec", "bench", "--", *COMMAND)) != OUTPUT:
        raise Failure(f"exec printed {output[:60]!r}")
    server.verb("delete", "bench", "--force")
    return time.perf_counter() - start


def crowd_times(server: Server, count: int) -> list[float]:
    def client(_: int) -> list[float]:
        with server.connect() as connection:
            return [through_api(server, connection) for _ in range(count // AT_ONCE)]

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return sorted(seconds for times in pool.map(client, range(AT_ONCE)) for seconds in times)


def children(pid: int) -> list[int]:
    found: list[int] = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            found += map(int, (task / "children").read_text().split())
    return found


def status_field(pid: int, name: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"\n{name}:")[1].split()[0])


def descriptors(pid: int) -> int:
    try:
        return len(os.listdir(f"/proc/{pid}/fd"))
    except PermissionError:
        # The server is not dumpable. From Linux 6.2 on, the folder's size is the count.
        if count := os.stat(f"/proc/{pid}/fd").st_size:
            return count
        raise Failure("only root can count the server's descriptors on this kernel") from None


def holdings(server: Server) -> dict[str, int]:
    pid = server.process.pid
    living = [child for child in children(os.getpid())
              if child != pid and os.waitpid(child, os.WNOHANG)[0] == 0]
    return {"processes": len(living + children(pid)), "descriptors": descriptors(pid),
            "threads": status_field(pid, "Threads"), "state files": len([*server.state.rglob("*")])}


def await_no_leak(server: Server, idle: dict[str, int]) -> int:
    """Returns the server's own memory, in KiB."""
    deadline = time.monotonic() + SETTLING_SECONDS
    while leaks := [f"{count - idle[name]} {name}" for name, count in holdings(server).items()
                    if count > idle[name]]:
        if time.monotonic() > deadline:
            raise Failure(f"left behind: {', '.join(leaks)}")
        time.sleep(0.05)
    return status_field(server.process.pid, "RssAnon")


def api_crowd(peer: Peer, inputs: Inputs) -> None:
    with adopting_orphans(), closing(Server(peer, inputs.folder)) as server:
        idle = holdings(server)
        crowd_times(server, WARM_UP)
        warm = await_no_leak(server, idle)
        start = time.perf_counter()
        times = crowd_times(server, CROWD)
        seconds = time.perf_counter() - start
        growth = await_no_leak(server, idle) - warm
    print(f"\n{len(times):,} sandboxes over the API, {AT_ONCE} at a time, in {seconds:.1f} s: "
          f"median {median(times) * 1000:.0f} ms, 99th percentile "
          f"{times[math.ceil(0.99 * len(times)) - 1] * 1000:.0f} ms\n"
          f"No failure, and no leak ({', '.join(idle)}). "
          f"The server's memory went from {warm:,} KiB by {growth:+,} KiB.")
    if growth > SLACK_KIB:
        raise Failure(f"the server's memory grew by more than {SLACK_KIB:,} KiB")


def api_overhead(peer: Peer, inputs: Inputs) -> None:
    with closing(Server(peer, inputs.folder)) as server, server.connect() as connection:
        pairs = [(through_api(server, connection), through_verbs(server)) for _ in range(PAIRS)]
    api, verbs = (median(times) for times in zip(*pairs))
    print(f"\nCreate, run and kill, one at a time: {api * 1000:.1f} ms over the API, "
          f"{api / verbs:.2f} times the command line's {verbs * 1000:.1f} ms "
          f"(medians of {PAIRS}, taken in turn; the aim is at most {MOST_OVERHEAD})")


API_FIGURES: dict[str, Callable[[Peer, Inputs], None]] = {
    "api-crowd": api_crowd, "api-overhead": api_overhead,
}
