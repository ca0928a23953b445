#!/bin/bash
set -euo pipefail

echo 'ANSWER = 42' >answer.py
python3 - <<'PYTHON'
import concurrent.futures, json, mmap, os, pathlib, shutil, sqlite3, subprocess, sys, tempfile

import answer
assert answer.ANSWER == 42 and os.listdir("__pycache__")

with tempfile.TemporaryDirectory() as folder:
    data = pathlib.Path(folder, "data.json")
    data.write_text(json.dumps([1, 2, 3]))
    shutil.copytree(folder, "copy")
assert not os.path.exists(folder)

with open("copy/data.json", "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
    view[1:2] = b"7"
assert json.loads(pathlib.Path("copy/data.json").read_text()) == [7, 2, 3]

with sqlite3.connect("db") as db:
    db.execute("create table numbers(n)")
    db.executemany("insert into numbers values(?)", [(n,) for n in range(100)])
assert sqlite3.connect("db").execute("select sum(n) from numbers").fetchone() == (4950,)

def square(n):
    return int(subprocess.check_output([sys.executable, "-S", "-c", f"print({n} ** 2)"]))

with concurrent.futures.ThreadPoolExecutor(4) as pool:
    assert list(pool.map(square, range(4))) == [0, 1, 4, 9]
print("done")
PYTHON
