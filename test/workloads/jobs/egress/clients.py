#!/usr/bin/python3 -B
"""Real clients, with no proxy variables, reach real servers outside the sandbox by name."""

import asyncio
import glob
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import zipfile
from pathlib import Path

import asyncssh

SANDBOX = sys.argv[1:]
HOST = "packages.test" if SANDBOX else "localhost"
SITE = f"https://{HOST}:8443"
FOLDER = tempfile.mkdtemp()
CERTIFICATE = f"{FOLDER}/cert.pem"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "check": True}


def write(name: str, text: str) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def client(label: str, port: int, script: str) -> None:
    flags = ["--allow-net", f"{HOST}:{port}", "--add-host", f"{HOST}=127.0.0.1"]
    prefix = [*SANDBOX[:-1], *flags, "--"] if SANDBOX else []
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    output = subprocess.check_output([*prefix, "sh", "-ec", script], env=environment, text=True)
    print(f"{label}: {output.strip()}")


def publish_packages() -> None:
    write("www/hello", "hello")
    write("www/simple/adder/index.html", '<a href="/adder-1.0-py3-none-any.whl">adder</a>')
    with zipfile.ZipFile("www/adder-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("adder.py", "print(40 + 2)")
        wheel.writestr("adder-1.0.dist-info/METADATA",
                       "Metadata-Version: 2.1\nName: adder\nVersion: 1.0\n")
        wheel.writestr("adder-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("adder-1.0.dist-info/RECORD", "")

    manifest = {"name": "adder", "version": "1.0.0"}
    write("package/package.json", json.dumps(manifest))
    write("package/index.js", "console.log(40 + 3)")
    subprocess.run(["tar", "-czf", "www/adder.tgz", "package"], **QUIET)
    dist = {"tarball": f"{SITE}/adder.tgz",
            "shasum": hashlib.sha1(Path("www/adder.tgz").read_bytes()).hexdigest()}
    write("www/adder", json.dumps({"name": "adder", "dist-tags": {"latest": "1.0.0"},
                                   "versions": {"1.0.0": manifest | {"dist": dist}}}))

    subprocess.run("git init -q www/project && cd www/project && git -c user.name=a "
                   "-c user.email=a@example.com commit -m first --allow-empty && "
                   "git update-server-info", shell=True, **QUIET)


def start_nginx() -> None:
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test",
                    "-addext", f"subjectAltName=DNS:{HOST}", "-keyout", "cert.key", "-out",
                    CERTIFICATE], **QUIET)
    folders = "".join(f"{kind}_temp_path temp;"
                      for kind in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi"))
    write("nginx.conf", f"""pid nginx.pid; events {{}}
        http {{ {folders} access_log off; types {{ text/html html; }}
            server {{ listen 127.0.0.1:8443 ssl http2; listen 127.0.0.1:8080; root www;
                ssl_certificate cert.pem; ssl_certificate_key cert.key; }} }}""")
    subprocess.run(["nginx", "-p", os.getcwd(), "-c", "nginx.conf", "-e", "stderr"], **QUIET)


def start_ssh() -> None:
    def shout(process: asyncssh.SSHServerProcess) -> None:
        process.stdout.write(process.command.upper())
        process.exit(0)

    async def listen() -> None:
        await asyncssh.listen("127.0.0.1", 2222, server_host_keys=["login"],
                              authorized_client_keys="login.pub", process_factory=shout)

    subprocess.run(["ssh-keygen", "-t", "ed25519", "-N", "", "-f", "login"], **QUIET)
    loop = asyncio.new_event_loop()
    loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()


def start_postgres() -> None:
    programs = glob.glob("/usr/lib/postgresql/*/bin")[-1]
    os.mkdir("database")
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    if user:
        shutil.chown("database", "nobody")
    subprocess.run([f"{programs}/initdb", "-NU", "tester", "database"], **user, **QUIET)
    subprocess.run([f"{programs}/pg_ctl", "-D", "database", "-o", "-k '' -h 127.0.0.1", "start"],
                   **user, **QUIET)


# The working folder and the home must stay empty, and the servers' workers change their user.
os.chmod(FOLDER, 0o755)
os.chdir(FOLDER)
os.environ["HOME"] = FOLDER
publish_packages()
start_nginx()
start_ssh()
start_postgres()
write("Get.java", """public class Get { public static void main(String[] words) throws Exception {
    var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create(words[0])).build();
    System.out.println(java.net.http.HttpClient.newHttpClient()
        .send(request, java.net.http.HttpResponse.BodyHandlers.ofString()).body()); } }""")
write("get.go", """package main
import ("io"; "net/http"; "os")
func main() { reply, err := http.Get(os.Args[1]); if err != nil { panic(err) }
    io.Copy(os.Stdout, reply.Body) }""")
subprocess.run(["go", "build", "get.go"], **QUIET)
wheel = glob.glob("/usr/share/python-wheels/pip-*.whl")[0]

client("curl", 8443, f"curl -sS --cacert {CERTIFICATE} {SITE}/hello")
client("pip", 8443, f"/usr/bin/python3 {wheel}/pip --isolated -q download "
       f"--disable-pip-version-check --cert {CERTIFICATE} -i {SITE}/simple adder; "
       "PYTHONPATH=$(echo *.whl) python3 -m adder")
client("npm", 8443, f"mkdir app; cd app; npm install --silent --no-audit --no-update-notifier "
       f"--prefix . --cafile {CERTIFICATE} --registry {SITE} adder; node -r adder -e ''")
client("git", 8443, f"GIT_SSL_CAINFO={CERTIFICATE} git clone -q {SITE}/project/.git copy; "
       "git -C copy log --format=%s")
client("fetch", 8443, f"NODE_EXTRA_CA_CERTS={CERTIFICATE} node --no-warnings -e "
       f"'fetch(\"{SITE}/hello\").then(reply => reply.text()).then(console.log)'")
client("go", 8443, f"for resolver in go cgo; do GODEBUG=netdns=$resolver "
       f"SSL_CERT_FILE={CERTIFICATE} ./get {SITE}/hello; done")
client("java", 8080, f"java Get.java http://{HOST}:8080/hello")
client("ssh", 2222, "ssh -F /dev/null -i login -p 2222 -o StrictHostKeyChecking=no "
       f"-o LogLevel=error -o UserKnownHostsFile=/dev/null -n {HOST} quiet")
client("psql", 5432, f"psql -h {HOST} -U tester -Atc 'select 6 * 7' postgres")
