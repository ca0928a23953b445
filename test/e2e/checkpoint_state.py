"""Changes the state in a checkpoint file by docs/checkpoint-format.md alone, for tests.

Usage: checkpoint_state.py FILE uptime          makes it look saved after ten more years of uptime
       checkpoint_state.py FILE kernel          makes it look saved under another vDSO
       checkpoint_state.py FILE feature NAME    adds a feature to its processor
       checkpoint_state.py FILE processor OTHER gives it the processor of another checkpoint
       checkpoint_state.py FILE sleep           leaves its clock_nanosleep() a millisecond
       checkpoint_state.py FILE sprinkle        writes a byte to each page of 512 MiB, and ends
       checkpoint_state.py FILE spoil SEED      changes it at random, outside its memory's contents
"""

import random
import struct
import sys
from pathlib import Path

from checkpoint_file import CHUNK_SIZE, HEADER_SIZE, LAST, pack, parse, plain, seal, split

STATE = 3
MACHINE, REGIONS, PAGES, PROCESS, THREAD = 1, 4, 5, 6, 7
PAGE_SIZE, RUNS_PER_PART = 4096, 128
FEATURES_AT, PROCESS_PATH_AT, R10_AT = 20, 308, 188
TEN_YEARS = 10 * 365 * 86400 * 10**9


def read(name):
    data = Path(name).read_bytes()
    chunks = [parse(chunk) for chunk in split(data)]
    state = b"".join(plain(size, stored) for kind, size, stored in chunks if kind & ~LAST == STATE)
    parts, at = [], 0
    while at < len(state):
        kind, size = struct.unpack_from("<II", state, at)
        parts.append([kind, bytearray(state[at + 8:at + 8 + size])])
        at += 8 + size
    return data[:HEADER_SIZE], [chunk for chunk in chunks if chunk[0] & ~LAST != STATE], parts


def write(name, header, chunks, parts):
    state = b"".join(struct.pack("<II", kind, len(body)) + body for kind, body in parts)
    pieces = [pack(STATE, state[at:at + CHUNK_SIZE]) for at in range(0, len(state), CHUNK_SIZE)]
    Path(name).write_bytes(seal(header, [*chunks, *pieces, pack(STATE | LAST, b"")]))


def features_end(machine):
    return machine.index(b"\0\0", FEATURES_AT) + 2


def add_uptime(parts):
    for kind, body in parts:
        if kind in (MACHINE, PROCESS):
            at = 4 if kind == MACHINE else body.index(0, PROCESS_PATH_AT) + 1
            clocks = struct.unpack_from("<QQ", body, at)
            struct.pack_into("<QQ", body, at, *(clock + TEN_YEARS for clock in clocks))


def shorten_sleep(parts):
    left, = struct.unpack_from("<Q", dict(parts)[THREAD], R10_AT)
    for body in (body for kind, body in parts if kind == PAGES):
        count, = struct.unpack_from("<I", body)
        at = 4 + 16 * count
        for start, length in struct.iter_unpack("<QQ", body[4:at]):
            if start <= left < start + length:
                assert 3000 < struct.unpack_from("<Q", body, at + left - start)[0] <= 3600
                struct.pack_into("<QQ", body, at + left - start, 0, 10**6)
            at += length


def sprinkle(parts):
    start, end, step = 1 << 40, (1 << 40) + (512 << 20), RUNS_PER_PART * PAGE_SIZE
    del parts[[kind for kind, _ in parts].index(PAGES):]
    parts.append([REGIONS, struct.pack("<3Q5I", start, end, 0, 0, 3, 4, 0, 0)])
    for at in range(start, end, step):
        runs = b"".join(struct.pack("<QQ", page, 1) for page in range(at, at + step, PAGE_SIZE))
        parts.append([PAGES, struct.pack("<I", RUNS_PER_PART) + runs + b"x" * RUNS_PER_PART])


def spoil(parts, chance):
    kind = chance.choice(sorted({kind for kind, body in parts if body}))
    index = chance.choice([i for i, part in enumerate(parts) if part[0] == kind and part[1]])
    body, deed = parts[index][1], chance.randrange(12)
    if deed == 0:
        del parts[index]
    elif deed == 1:
        parts.insert(chance.randrange(index, len(parts)), parts[index])
    elif deed == 2:
        del body[chance.randrange(len(body)):]
    else:
        at = chance.randrange(min(len(body), 32 if kind in (MACHINE, PAGES) else 400)) & ~3
        value = chance.choice([0, 1, 2, 3, 64, 1 << 16, 1 << 31, (1 << 32) - 1])
        body[at:at + 4] = struct.pack("<I", value)


def main(name, command, argument=None):
    header, chunks, parts = read(name)
    machine = parts[0][1]
    if command == "uptime":
        add_uptime(parts)
    elif command == "kernel":
        machine[features_end(machine) + 4 + 15] ^= 1  # Padding, in the ELF header.
    elif command == "sleep":
        shorten_sleep(parts)
    elif command == "feature":
        machine[FEATURES_AT:FEATURES_AT] = argument.encode() + b"\0"
    elif command == "processor":
        other = read(argument)[2][0][1]
        machine[FEATURES_AT:features_end(machine)] = other[FEATURES_AT:features_end(other)]
    elif command == "sprinkle":
        sprinkle(parts)
    else:
        spoil(parts, random.Random(int(argument)))
    write(name, header, chunks, parts)


main(*sys.argv[1:])
