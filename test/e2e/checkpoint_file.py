"""Reads and writes checkpoint files by docs/checkpoint-format.md alone, for tests.

Usage: checkpoint_file.py unpack FILE         prints the bytes of all of its sections
       checkpoint_file.py flip FILE OFFSET    changes a byte; a negative offset is from the end
       checkpoint_file.py newer FILE          raises its version
       checkpoint_file.py swap FILE           exchanges two full chunks
       checkpoint_file.py bomb FILE           adds a file of 1 GiB to its layer
"""

import ctypes
import struct
import sys
from pathlib import Path

XXHASH, ZSTD = ctypes.CDLL("libxxhash.so.0"), ctypes.CDLL("libzstd.so.1")
HEADER_SIZE, CHUNK_SIZE, LAST = 76, 1 << 20, 0x100
LAYER = 2


class Hash128(ctypes.Structure):
    _fields_ = [("low", ctypes.c_uint64), ("high", ctypes.c_uint64)]


XXHASH.XXH3_64bits_withSeed.restype = ctypes.c_uint64
XXHASH.XXH3_128bits_withSeed.restype = Hash128


def xxh3(function, data, seed=0):
    return function(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(seed))


def zstd(function, data, room, *level):
    out = ctypes.create_string_buffer(room)
    size = function(out, ctypes.c_size_t(room), data, ctypes.c_size_t(len(data)), *level)
    assert size >= 0
    return out.raw[:size]


def split(data):
    chunks, at = [], HEADER_SIZE
    while at < len(data):
        end = at + 32 + struct.unpack_from("<I", data, at + 8)[0]
        chunks.append(data[at:end])
        at = end
    return chunks


def parse(chunk):
    return (*struct.unpack_from("<II", chunk), chunk[16:-16])


def plain(size, stored):
    return stored if size == len(stored) else zstd(ZSTD.ZSTD_decompress, stored, size)


def pack(section, data):
    return section, len(data), min(data, zstd(ZSTD.ZSTD_compress, data, 2 * CHUNK_SIZE, 1), key=len)


def seal(header, chunks):
    seed = xxh3(XXHASH.XXH3_64bits_withSeed, header[:-8])
    out = [header[:-8], struct.pack("<Q", seed)]
    for number, (section, size, stored) in enumerate(chunks):
        head = struct.pack("<III", section, size, len(stored))
        check = xxh3(XXHASH.XXH3_64bits_withSeed, head, seed + number) & 0xffffffff
        tag = xxh3(XXHASH.XXH3_128bits_withSeed, stored, seed + number)
        out += [head, struct.pack("<I", check), stored, struct.pack(">QQ", tag.high, tag.low)]
    return b"".join(out)


def huge_file_record(size):
    identity = bytes(57)
    change = (bytes(4) + b"huge\0\0" + bytes(56) +
              struct.pack("<IIIQQ", 0o100644, 0, 0, 0, size) + bytes(20))
    return struct.pack("<I", len(identity + change)) + identity + change


def bomb(chunks):
    start = pack(LAYER, huge_file_record(1 << 30) + struct.pack("<QQ", 0, 1 << 30))
    return [chunks[0], start, *[pack(LAYER, bytes(CHUNK_SIZE))] * 1024, *chunks[1:]]


def main(command, name, argument=None):
    data = Path(name).read_bytes()
    header, raw = data[:HEADER_SIZE], split(data) if command != "flip" else []
    chunks = [parse(chunk) for chunk in raw]
    if command == "unpack":
        assert seal(header, chunks) == data
        sys.stdout.buffer.write(b"".join(plain(size, stored) for _, size, stored in chunks))
        return
    if command == "flip":
        data = bytearray(data)
        data[int(argument)] ^= 1
    elif command == "newer":
        data = seal(header[:8] + struct.pack("<I", 2) + header[12:], chunks)
    elif command == "swap":
        first, second = [i for i, chunk in enumerate(chunks) if chunk[0] == LAYER][1:3]
        raw[first], raw[second] = raw[second], raw[first]
        data = header + b"".join(raw)
    else:
        data = seal(header, bomb(chunks))
    Path(name).write_bytes(data)


if __name__ == "__main__":
    main(*sys.argv[1:])
