"""How much sooner a checkpointed interpreter answers than a new one."""

import subprocess
import time
from collections.abc import Callable
from statistics import median

from inputs import Inputs
from timing import DEADLINE, ENVIRONMENT, Failure, Peer

ROUNDS = 11

# It leaves at once, so that neither time holds the interpreter's clean-up.
INTERPRETER = ["/usr/bin/python3", "-uc", """import os, pandas
frame = pandas.DataFrame({'key': range(100_000), 'value': 1})
print('ready')
print(eval(input()))
os._exit(0)"""]
QUESTION, ANSWER = "frame.groupby(frame.key % 7).value.sum().sum()\n", "100000\n"


def wake(peer: Peer, inputs: Inputs) -> None:
    runsbx, file = peer.prefix[0], inputs.folder.parent / "pandas.checkpoint"
    environment = ENVIRONMENT | {"RUNSBX_STATE_DIR": str(inputs.folder.parent / "wake")}

    def seconds(command: list[str], expected: str) -> float:
        start = time.perf_counter()
        result = subprocess.run(command, cwd=inputs.folder, env=environment, input=QUESTION,
                                capture_output=True, text=True, check=False)
        spent = time.perf_counter() - start
        if (result.returncode, result.stdout) != (0, expected):
            raise Failure(f"{command[1]} printed {result.stdout[:60]!r} and {result.stderr!r}")
        return spent

    limit = ["--timeout", str(DEADLINE)]
    ways = {
        "starts natively": (INTERPRETER, "ready\n" + ANSWER),
        "starts in a sandbox": ([runsbx, "do", *limit, "--", *INTERPRETER], "ready\n" + ANSWER),
        "is restored": ([runsbx, "restore", "copy", "--file", str(file), *limit], ANSWER),
        "is forked with --memory": ([runsbx, "fork", "warm", "copy", "--memory", *limit], ANSWER),
    }
    save = [runsbx, "checkpoint", "warm", "--file", str(file), "--leave-running"]
    with subprocess.Popen([runsbx, "run", "warm", *limit, "--", *INTERPRETER], cwd=inputs.folder,
                          env=environment, text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as warm:
        if not warm.stdout or warm.stdout.readline() != "ready\n":
            raise Failure("the interpreter did not start")
        rounds = [[seconds(save, ""), *(seconds(*way) for way in ways.values())]
                  for _ in range(ROUNDS)]
        warm.communicate(QUESTION)

    saving, *times = (median(column) for column in zip(*rounds))
    print(f"\n{'Until pandas answers, when it':<32}{'ms':>6}{'times sooner':>14}")
    for title, spent in zip(ways, times):
        print(f"{title:<32}{spent * 1000:>6.0f}{times[1] / spent:>14.2f}")
    size = file.stat().st_size / 2**20
    print(f"Its checkpoint takes {saving * 1000:.0f} ms, and {size:.1f} MiB")


WAKE_FIGURES: dict[str, Callable[[Peer, Inputs], None]] = {"wake": wake}
