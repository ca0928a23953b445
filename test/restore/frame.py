"""Threads that add to a frame's cells under a lock, until the file "go" is there."""

import os
import threading
import time
from pathlib import Path

import numpy
import pandas

frame = pandas.DataFrame({"key": numpy.arange(200_000) % 4, "value": numpy.arange(200_000)})
before, pid = frame.groupby("key").value.sum(), os.getpid()
added, lock = [0] * 4, threading.Lock()


def work(key):
    while not added[key] or not Path("go").exists():
        with lock:
            frame.at[key, "value"] += 1
            added[key] += 1
        time.sleep(0.001)


threads = [threading.Thread(target=work, args=(key,)) for key in range(4)]
for thread in threads:
    thread.start()
Path("ready").touch()
for thread in threads:
    thread.join()

# Both load libraries, and the second uses threads that numpy started before the checkpoint.
import sqlite3  # noqa: E402

assert sqlite3.connect(":memory:").execute("select 1").fetchall() == [(1,)]
assert (numpy.ones((300, 300)) @ numpy.ones((300, 300))).sum() == 300**3
assert list(frame.groupby("key").value.sum() - before) == added and os.getpid() == pid
print("pandas", before.sum())
