"""Usage: audit_strace.py [FLAG...]

Runs one job under strace -f and under runsbx --audit, in the working folder. Prints each exec, open
and connect that strace saw more often than the log did.
"""

import base64
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

QUESTIONS = 20000

# The questions get the program patched, so the opens that follow would be answered in the guest.
PYTHON = f"""
import contextlib, decimal, json, os, socket, threading
for _ in range({QUESTIONS}):
    os.access("/usr/no such file", os.F_OK)
for name in ["/usr/no such file"] * 50 + [b"/usr/\\xff", "missing"]:
    with contextlib.suppress(OSError):
        open(name)
thread = threading.Thread(target=lambda: open("/etc/passwd").close())
thread.start()
thread.join()
os.close(os.open("passwd", os.O_RDONLY, dir_fd=os.open("/etc", os.O_PATH)))
tcp = socket.create_server(("127.0.0.1", 0))
socket.create_connection(tcp.getsockname())
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("127.0.0.2", 0))
socket.socket(type=socket.SOCK_DGRAM).connect(udp.getsockname())
unix = socket.socket(socket.AF_UNIX)
unix.bind("listener")
unix.listen()
for name in "listener", "nobody":
    socket.socket(socket.AF_UNIX).connect_ex(name)
"""

SHELL = """
mkdir job; cd job
echo '#include <stdio.h>
int main(void) { return puts("hello") < 0; }' >a.c
gcc -pipe -c a.c
printf '#!/bin/sh\\ncat "$1"\\n' >script; chmod +x script
mkfifo fifo; ./script fifo & echo through >fifo; wait
env no-such-program || :
busybox find . -name a.o -exec busybox wc -c {} +
/usr/bin/python3 -BISc "$1"
"""

Event = tuple[object, ...]


def strings(text: str) -> list[bytes]:
    return [bytes.fromhex(found.replace("\\x", "")) for found in re.findall('"(.*?)"', text)]


def traced(lines: list[str]) -> Counter[Event]:
    events: Counter[Event] = Counter()
    for line in lines:
        name, words = line.partition("(")[0], strings(line)
        if "ERESTART" in line:
            continue
        if name.startswith("exec"):
            events["exec", words[0], *(words[1:] if line.endswith("= 0") else ["failed"])] += 1
        else:
            events["connect" if name == "connect" else "open", words[0], " = -1 E" in line] += 1
    return events


def exact(record: dict[str, Any], key: str) -> bytes:
    encoded = record.get(key + "_base64")
    return base64.b64decode(encoded) if encoded else str(record[key]).encode()


def logged(lines: list[str]) -> Counter[Event]:
    events: Counter[Event] = Counter()
    for record in map(json.loads, lines):
        if record["event"] == "connect":
            events["connect", exact(record, "address"), "error" in record] += 1
        elif record["event"] in ("open", "exec"):
            name = exact(record, "name" if "name" in record else "path")
            if record["event"] == "open":
                events["open", name, "error" in record] += 1
            elif "error" in record:
                events["exec", name, "failed"] += 1
            else:
                events["exec", name, *(word.encode() for word in record["args"])] += 1
    return events


def run(*prefix: str) -> None:
    subprocess.run([*prefix, "/bin/sh", "-ec", SHELL, "sh", PYTHON], check=True,
                   capture_output=True, stdin=subprocess.DEVNULL,
                   env={"PATH": "/usr/bin:/bin", "HOME": str(Path.cwd()), "LANG": "C"})


def main() -> None:
    run(shutil.which("runsbx") or "runsbx", "--audit", "log", "--report", "report", *sys.argv[1:],
        "--")
    run("strace", "-ff", "-o", "trace", "-qq", "-xx", "-s", "4096", "-e", "signal=none", "-e",
        "trace=execve,execveat,open,openat,openat2,creat,connect")
    seen = traced([line for file in Path().glob("trace.*")
                   for line in file.read_text().splitlines()])
    kinds = Counter(event[0] for event in seen.elements())
    assert kinds["exec"] >= 12 and kinds["open"] >= 200 and kinds["connect"] >= 4, kinds
    served = json.loads(Path("report").read_text())["served_calls"]
    assert served < QUESTIONS, f"the fast path was off: the sentry served {served} calls"
    for event, count in (seen - logged(Path("log").read_text().splitlines())).items():
        print("missing", count, event)


if __name__ == "__main__":
    main()
