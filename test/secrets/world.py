"""What the cases of test/secrets run in: a network of their own, a CA, servers and runsbx."""

import ctypes
import datetime
import fcntl
import http.server
import ipaddress
import os
import socket
import ssl
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

VALUE = "made-up-4f9c/1d7e+b2a8"
STARS = "*" * len(VALUE)
NAMES = ["api.test", "eu.api.test", "other.test", "localhost"]

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def isolate() -> bool:
    """Moves to a network with nothing but loopback, where the host allows that."""
    uid, gid = os.geteuid(), os.getegid()
    # Some hosts grant a user namespace but no rights in it, and there is no way back.
    if uid and subprocess.run(["unshare", "--map-root-user", "--net", "true"],
                              capture_output=True).returncode != 0:
        return False
    if ctypes.CDLL(None).unshare(CLONE_NEWNET | (CLONE_NEWUSER if uid else 0)) != 0:
        return False
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as probe:
        fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    return True


def private_pem(key, passphrase: bytes = b"", traditional: bool = False) -> bytes:
    formats = serialization.PrivateFormat
    return key.private_bytes(
        serialization.Encoding.PEM, formats.TraditionalOpenSSL if traditional else formats.PKCS8,
        serialization.BestAvailableEncryption(passphrase) if passphrase
        else serialization.NoEncryption())


class Authority:
    """The CA of the real servers. Its certificate is in ca.pem."""

    def __init__(self) -> None:
        self.key = ec.generate_private_key(ec.SECP256R1())
        self._sign("ca.pem", self.key, "Test CA", x509.BasicConstraints(True, None))

    def _sign(self, path: str, key, subject: str, extension, days: int = 1) -> None:
        def name(text: str) -> x509.Name:
            return x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, text)])

        end = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(days)
        builder = x509.CertificateBuilder(name("Test CA"), name(subject), key.public_key(),
                                          x509.random_serial_number(),
                                          end - datetime.timedelta(3), end)
        made = builder.add_extension(extension, True).sign(self.key, hashes.SHA256())
        Path(path).write_bytes(made.public_bytes(serialization.Encoding.PEM) + private_pem(key))

    def issue(self, path: str, names: list[str] = NAMES, days: int = 1) -> str:
        loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        self._sign(path, ec.generate_private_key(ec.SECP256R1()), "Server",
                   x509.SubjectAlternativeName([*map(x509.DNSName, names), loopback]), days)
        return os.path.abspath(path)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.server.requests.append(self)
        self.server.seen.append(self.headers)
        self.server.answer(self)

    do_POST = do_PUT = do_GET

    def reply(self, body: bytes, status: int = 200, **headers: str) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def body(self) -> Iterator[bytes]:
        if self.headers["Transfer-Encoding"] != "chunked":
            yield self.rfile.read(int(self.headers["Content-Length"] or 0))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def log_message(self, *ignored) -> None:
        pass


def echo(request: Handler) -> None:
    request.reply(f"{request.headers['Authorization']}\n".encode())


class Server(http.server.ThreadingHTTPServer):
    """Keeps the headers of every request in `seen`. Without a certificate it speaks plain HTTP."""

    request_queue_size = 256

    def __init__(self, certificate: str | None, answer: Callable[[Handler], None] = echo,
                 port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.answer, self.seen, self.requests = answer, [], []
        self.port = self.socket.getsockname()[1]
        self.host = f"api.test:{self.port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True,
                                              do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        # The base class would look up its own name.
        self.socket.bind(self.server_address)

    def handle_error(self, request, client_address) -> None:
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)

    def authorizations(self) -> list[str]:
        return [headers["Authorization"] for headers in self.seen]


def environment(**more: str) -> dict[str, str]:
    """Nothing of the caller's, so no proxy."""
    return {"PATH": os.environ["PATH"], "HOME": os.getcwd(), "TOKEN": VALUE,
            "RUNSBX_STATE_DIR": os.path.abspath("state"), **more}


def words(*arguments: str) -> list[str]:
    return [os.environ["RUNSBX"], *arguments]


def network(ca: bool = True) -> list[str]:
    """Flags under which no name is resolved beyond loopback."""
    return ["--dns=127.0.0.1:9", *(f"--add-host={name}=127.0.0.1" for name in NAMES[:-1]),
            *(["--ca-file=ca.pem"] if ca else [])]


def runsbx(*arguments: str, status: int = 0, **variables: str) -> str:
    """Returns the output, or for a failure the errors."""
    done = subprocess.run(words(*arguments), env=environment(**variables), text=True,
                          stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    assert done.returncode == status and "Sanitizer" not in done.stderr, done
    assert VALUE not in done.stdout + done.stderr, done
    return done.stderr if status else done.stdout


def sandboxed(flags: list[str], script: str, status: int = 0, **variables: str) -> str:
    return runsbx(*network(), *flags, "--", "bash", "-ec", script, status=status, **variables)


@contextmanager
def running(command: list[str], **options) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(command, env=environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def child_named(parent: int, name: str) -> int:
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    return next(int(pid) for pid in children
                if Path(f"/proc/{pid}/comm").read_text() == name + "\n")


def skip(why: str) -> None:
    print(why, end="")
    sys.exit(77)


def equal(actual, expected) -> None:
    assert actual == expected, f"\n     got {actual!r}\nexpected {expected!r}"
