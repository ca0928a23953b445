"""Stands in for the kubelet and the cluster's DNS: runs the manifests' pods under podman.

Each pod has a loopback address. Unless an image is given, it borrows the host's programs.
"""

import http.client
import json
import os
import re
import shlex
import shutil
import signal
import socket
from pathlib import Path

import yaml
from common import DEPLOY, SOURCE, Skip, attempt, need, run, until

KEY = "e2b_" + "0123456789" * 4
DOMAIN = "runsbx.svc.cluster.local"
ROUTER = ("127.0.0.1", 8080)
DEBIAN_PROFILE = "/usr/share/containers/seccomp.json"
PODMAN = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]


def manifests(kind):
    return [item for file in sorted(DEPLOY.glob("*.yaml"))
            for item in yaml.safe_load_all(file.read_text()) if item["kind"] == kind]


def instruction(name):
    """Of the Containerfile's last stage."""
    return re.findall(rf"^{name} (.*)", (DEPLOY / "Containerfile").read_text(), re.M)[-1]


def replica_address(number):
    return f"127.0.0.{10 + number}"


def request(method, path, body=None, headers=(), to=ROUTER):
    """The reply, with what it holds as `body`."""
    connection = http.client.HTTPConnection(*to, timeout=60)
    try:
        connection.request(method, path, body, {"X-API-Key": KEY, **dict(headers)})
        reply = connection.getresponse()
        reply.body = reply.read()
        return reply
    finally:
        connection.close()


def resolves(name):
    query = b"\0\1\1\0\0\1\0\0\0\0\0\0" + b"".join(
        bytes([len(label)]) + label.encode() for label in [*name.split("."), ""]) + b"\0\1\0\1"
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(1)
        try:
            client.connect(("127.0.0.1", 53))
            client.send(query)
            return client.recv(512)[7] > 0
        except OSError:
            return False


def start_dns(site, numbers):
    """With the records of the headless services, as while none of those replicas has failed."""
    service = manifests("StatefulSet")[0]["spec"]["serviceName"]
    headless = [item["metadata"]["name"] for item in manifests("Service")
                if item["spec"].get("clusterIP") == "None"]
    (site.folder / "records").write_text("".join(
        f"{replica_address(number)} {name}.{DOMAIN}\n"
        for number in numbers for name in [f"runsbx-{number}.{service}", *headless]))
    server = site.start("dns", "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv",
                        "--no-hosts", f"--addn-hosts={site.folder}/records", "--local=/#/",
                        "--bind-interfaces", "--listen-address=127.0.0.1", "--log-queries")
    until(lambda: resolves(f"{service}.{DOMAIN}"), server)


class Pod:
    def __init__(self, site, kind, name, address, image=None):
        self.site, self.name, self.address, self.image = site, name, address, image
        self.workload = manifests(kind)[0]["spec"]
        self.spec = self.workload["template"]["spec"]
        [self.container] = self.spec["containers"]
        self.folder = site.folder / name
        self.folder.mkdir()
        self.id, self.process = f"{site.folder.name}-{name}", None
        self.flags = [*self.confinement(), *self.volumes()]
        self.source = ["--pull=never", image] if image else self.borrow_root()

    def confinement(self):
        pod, own = self.spec["securityContext"], self.container["securityContext"]
        assert own == {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True,
                       "capabilities": {"drop": ["ALL"]}}, "the flags below no longer match"
        profile = self.folder / "seccomp.json"
        profile.write_text(run("python3", SOURCE / "test/e2e/narrow_profile.py", DEBIAN_PROFILE))
        return [f"--user={pod['runAsUser']}:{pod['runAsGroup']}", "--cap-drop=all", "--read-only",
                "--read-only-tmpfs=false", "--security-opt=no-new-privileges",
                f"--security-opt=seccomp={profile}", "--ulimit=nofile=4096:4096",
                "--ulimit=nproc=4096:4096", "--network=host", "--no-hosts", "--log-driver=none"]

    def fill(self, folder, volume):
        group = self.spec["securityContext"].get("fsGroup", 0)
        os.chown(folder, 0, group)
        folder.chmod(0o777 if "emptyDir" in volume else 0o2775)
        if "secret" in volume:
            (folder / "key").write_text(KEY + "\n")
            (folder / "key").chmod(volume["secret"]["defaultMode"])
        if "configMap" in volume:
            [source] = [source for source in manifests("Kustomization")[0]["configMapGenerator"]
                        if source["name"] == volume["configMap"]["name"]]
            for file in source["files"]:
                shutil.copyfile(DEPLOY / file, folder / file)

    def volumes(self):
        declared = {volume["name"]: volume for volume in self.spec["volumes"] + [
            claim["metadata"] for claim in self.workload.get("volumeClaimTemplates", [])]}
        for mount in self.container["volumeMounts"]:
            folder = self.folder / mount["name"]
            folder.mkdir()
            self.fill(folder, declared[mount["name"]])
            access = "ro" if mount.get("readOnly") else "rw"
            yield f"--volume={folder}:{mount['mountPath']}:{access}"

    def borrow_root(self):
        root = self.folder / "root"
        for name in "etc", "home/user", "tmp", "var/tmp":
            (root / name).mkdir(parents=True)
        for name in "tmp", "var/tmp":
            (root / name).chmod(0o1777)
        for name in "bin", "sbin", "lib", "lib64":
            (root / name).symlink_to(f"usr/{name}")
        for name in "bin", "libexec":
            shutil.copytree(self.site.options.build / name, root / "opt/runsbx" / name)
        os.chown(root / "home/user", 1000, 1000)
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\n"
                                         "user:x:1000:1000::/home/user:/bin/bash\n")
        (root / "etc/group").write_text("root:x:0:\nuser:x:1000:\n")
        (root / "etc/hosts").write_text(
            "127.0.0.1 localhost kube-dns.kube-system.svc.cluster.local\n")
        borrowed = ["/usr", *(path for name in ("alternatives", "fonts", "ld.so.cache",
                                                "matplotlibrc", "R")
                              if (path := Path("/etc", name)).exists())]
        self.flags += [*(f"--volume={path}:{path}:ro" for path in borrowed),
                       *(f"--env={pair}" for pair in shlex.split(instruction("ENV"))),
                       "--env=PATH=/opt/runsbx/bin:/usr/sbin:/usr/bin",
                       f"--workdir={instruction('WORKDIR')}"]
        return ["--rootfs", root]

    def command(self):
        fields = {"status.podIP": self.address, "metadata.name": self.name}
        values = {entry["name"]: fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
                  for entry in self.container.get("env", [])}
        entry = [] if self.image else json.loads(instruction("ENTRYPOINT"))
        return [re.sub(r"\$\((\w+)\)", lambda match: values[match[1]], word)
                for word in self.container.get("command", entry) + self.container.get("args", [])]

    def start(self, flags=(), words=()):
        """With more flags for podman, and more words for the command. Volumes are kept."""
        self.process = self.site.start(self.name, *PODMAN, "run", "--rm", "--timeout=900",
                                       f"--name={self.id}", *self.flags, *flags, *self.source,
                                       *self.command(), *words)
        self.site.stack.callback(self.stop, signal.SIGKILL)
        return self

    def answers_probe(self):
        probe = self.container["readinessProbe"]["httpGet"]
        [port] = [port["containerPort"] for port in self.container["ports"]
                  if port["name"] == probe["port"]]
        try:
            return request("GET", probe["path"], headers={"X-API-Key": ""},
                           to=(self.address, port)).status < 300
        except OSError:
            return False

    def await_ready(self):
        until(self.answers_probe, self.process)

    def stop(self, number):
        if self.process and self.process.poll() is None:
            attempt(*PODMAN, "kill", f"--signal={number}", self.id)
            self.process.wait(60)

    def processes(self):
        """The state and the command line of each."""
        return run(*PODMAN, "top", self.id, "state", "args").splitlines()[1:]


def router(site):
    """Not yet started. Skips the area if no container can start here."""
    need("podman", "runc", "nginx", "dnsmasq", remedy="run tools/deps/install test deploy")
    pod = Pod(site, "Deployment", "router", ROUTER[0])
    stock = [flag for flag in pod.flags if "seccomp=" not in str(flag)]
    trial = attempt(*PODMAN, "run", "--rm", *stock, *pod.source, "true", input="")
    if trial.returncode != 0:
        raise Skip(f"no container can start here: {trial.stderr[:300]}")
    return pod
