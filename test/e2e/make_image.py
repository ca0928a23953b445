"""Usage: make_image.py tar|oci|docker OUT [NAME [CONFIG]] <MEMBERS

Writes a small image that has busybox in its lowest layer. A line of MEMBERS reads
"PATH TYPE MODE UID [TEXT]", with tar's own digit for the type, and a line "--" starts a layer.
TEXT is a file's contents, a link's target or a device's MAJOR:MINOR. With "oci", OUT is a layout,
which may exist.
"""

import gzip
import hashlib
import io
import json
import pathlib
import shutil
import sys
import tarfile
from typing import Any

APPLETS = "cat env find grep id ls readlink sh sort stat touch".split()


def add(tar: tarfile.TarFile, name: str, data: bytes = b"", **fields: Any) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mtime = len(data), 1_000_000_000
    for field, value in fields.items():
        setattr(member, field, value)
    tar.addfile(member, io.BytesIO(data))


def add_line(tar: tarfile.TarFile, line: str) -> None:
    name, kind, mode, uid, text = (line.split(" ", 4) + [""])[:5]
    fields = {"type": kind.encode(), "mode": int(mode, 8), "uid": int(uid), "gid": int(uid)}
    if kind == "0":
        add(tar, name, f"{text}\n".encode(), pax_headers={"SCHILY.xattr.user.a": text}, **fields)
    elif kind in "34":
        major, minor = map(int, text.split(":"))
        add(tar, name, devmajor=major, devminor=minor, **fields)
    else:
        add(tar, name, linkname=text, **fields)


def make_layer(lines: str, lowest: bool) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        if lowest:
            add(tar, "bin/busybox", pathlib.Path(shutil.which("busybox")).read_bytes(), mode=0o755)
            for applet in APPLETS:
                add(tar, f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
        for line in filter(None, lines.split("\n")):
            add_line(tar, line)
    return out.getvalue()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_layout(out: pathlib.Path, name: str, config: bytes, layers: list[bytes]) -> None:
    def blob(data: Any) -> dict[str, Any]:
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        (out / "blobs/sha256" / digest(data)).write_bytes(data)
        return {"digest": f"sha256:{digest(data)}", "size": len(data)}

    (out / "blobs/sha256").mkdir(parents=True, exist_ok=True)
    manifest = {"config": blob(config), "layers": [blob(gzip.compress(x, 1)) for x in layers]}
    platforms = [
        {"digest": "sha256:" + "0" * 64, "platform": {"os": "linux", "architecture": "arm64"}},
        blob(manifest) | {"platform": {"os": "linux", "architecture": "amd64"}},
    ]
    index = out / "index.json"
    known = json.loads(index.read_text())["manifests"] if index.exists() else []
    names = {"annotations": {"org.opencontainers.image.ref.name": name}}
    index.write_text(json.dumps({"manifests": known + [blob({"manifests": platforms}) | names]}))
    (out / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')


def write_saved(out: pathlib.Path, name: str, config: bytes, layers: list[bytes]) -> None:
    paths = [f"{number}/layer.tar" for number in range(len(layers))]
    manifest = {"Config": f"{digest(config)}.json", "RepoTags": [name], "Layers": paths}
    with tarfile.open(out, mode="w") as tar:
        for path, layer in zip(paths, layers):
            add(tar, path, layer)
        add(tar, manifest["Config"], config)
        add(tar, "manifest.json", json.dumps([manifest]).encode())


def main(kind: str, out: str, name: str = "latest", settings: str = "{}") -> None:
    layers = [make_layer(text, n == 0) for n, text in enumerate(sys.stdin.read().split("--\n"))]
    rootfs = {"diff_ids": [f"sha256:{digest(layer)}" for layer in layers]}
    config = {"os": "linux", "architecture": "amd64", "rootfs": rootfs} | json.loads(settings)
    if kind == "tar":
        pathlib.Path(out).write_bytes(layers[0])
    else:
        write = write_layout if kind == "oci" else write_saved
        write(pathlib.Path(out), name, json.dumps(config).encode(), layers)


main(*sys.argv[1:])
