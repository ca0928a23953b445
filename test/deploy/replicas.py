"""The replicas' pods behind the router's, driven by the unmodified SDKs."""

import json
import os
import re
import shutil
import signal
import socket

import pods
from common import SOURCE, Skip, need, run, same, until

CLIENTS = SOURCE / "test/clients"
URL = "http://{}:{}".format(*pods.ROUTER)
SUITE_SECONDS = 180

# Its first argument is the body of a function, whose result it prints.
SCRIPT = """
const { Sandbox } = require('@e2b/code-interpreter');
const all = async (pages) => pages.hasNext ? [...await pages.nextItems(), ...await all(pages)] : [];
const failure = (result) => result.then(() => 'none', ({ name, message }) => `${name}: ${message}`);
const shell = async (sandbox, command) => (await sandbox.commands.run(command)).stdout;
const createOn = async (replica) => {
  for (;;) {
    const sandbox = await Sandbox.create({ timeoutMs: 900_000 });
    if (sandbox.sandboxId.startsWith(`runsbx-${replica}-`)) return sandbox;
    await sandbox.kill();
  }
};
eval(`(async () => { ${process.argv[1]} })()`).then((result) => {
  console.log(JSON.stringify(result ?? null));
  process.exit();
});
"""


class Cluster:
    def __init__(self, site):
        self.site, self.build = site, site.options.build
        router = pods.router(site)
        count = pods.manifests("StatefulSet")[0]["spec"]["replicas"]
        self.replicas = [pods.Pod(site, "StatefulSet", f"runsbx-{number}",
                                  pods.replica_address(number), site.options.image)
                         for number in range(count)]
        # The source tree may be closed to the replicas' user.
        for name in "bin", "libexec":
            shutil.copytree(self.build / name, site.folder / name)
        pods.start_dns(site, range(count))
        router.start().await_ready()

    def restart(self, flags=(), words=()):
        """With empty volumes."""
        for replica in self.replicas:
            replica.stop(signal.SIGKILL)
            shutil.rmtree(replica.folder / "state/state", ignore_errors=True)
            replica.start(flags, words)
        for replica in self.replicas:
            replica.await_ready()

    def sdk(self, body):
        return json.loads(run("node", "-e", SCRIPT, "--", body, env={
            "PATH": os.environ["PATH"], "NODE_PATH": self.build / "test/clients/node_modules",
            "E2B_API_URL": URL, "E2B_SANDBOX_URL": URL, "E2B_API_KEY": pods.KEY}))

    def stand_in(self, folder, flags):
        """For a server of test/clients/kit.mjs, whose flags follow those of the manifest."""
        uid = self.replicas[0].spec["securityContext"]["runAsUser"]
        os.chown(folder, uid, uid)
        self.restart([f"--volume={folder}:{folder}", f"--workdir={folder}"], flags)
        return {"url": URL, "replicas": [
            {"name": replica.name, "state": f"{replica.folder}/state/state", "uid": uid,
             "program": f"{self.site.folder}/bin/runsbx", "log": str(self.site.log(replica.name))}
            for replica in self.replicas]}

    def run_suite(self, name):
        ours, theirs = socket.socketpair()
        with theirs:
            node = self.site.start(
                name, "node", "--test-reporter=spec", CLIENTS / f"{name}.test.mjs",
                pass_fds=[theirs.fileno()],
                env={"PATH": os.environ["PATH"], "TMPDIR": self.site.folder,
                     "RUNSBX_BUILD": self.build, "RUNSBX_CLUSTER_FD": str(theirs.fileno())})
        with ours, ours.makefile() as lines:
            ours.sendall(json.dumps(self.stand_in(**json.loads(lines.readline()))).encode())
        node.wait(SUITE_SECONDS)
        report = self.site.log(name).read_text()
        assert node.returncode == 0, report
        passed, skipped = (int(re.search(rf"^. {word} (\d+)$", report, re.M)[1])
                           for word in ("pass", "skipped"))
        assert passed > skipped, report
        print(f"     {name}.test.mjs: {passed} pass", *(
            f"     skip {line}" for line in re.findall(r"^ *\S (.* # .*)", report, re.M)), sep="\n")


def start(site):
    need("node", remedy="run tools/deps/install test")
    if not (site.options.build / "test/clients/node_modules/e2b").exists():
        raise Skip("the npm clients are not installed; run make clients")
    return Cluster(site)


def test_sdk_api(cluster):
    cluster.run_suite("api")


def test_sdk_commands(cluster):
    cluster.run_suite("commands")


def test_sdk_files(cluster):
    cluster.run_suite("files")


def test_sdk_code(cluster):
    cluster.run_suite("code")


def test_guests_see_nothing_of_the_pod(cluster):
    cluster.restart(["--env=OF_THE_POD=1"])
    seen = cluster.sdk("""
        return shell(await Sandbox.create(), `
            for path in /etc/passwd /run/secrets/runsbx/key /var/lib/runsbx /etc/runsbx; do
                test -e $path && echo $path; done
            cat /proc/*/environ /proc/*/cmdline | grep -acE 'OF_THE_PO[D]|RUNSB[X]_|api-ke[y]'
            true`)""")
    same(seen, "/etc/passwd\n0\n")


def test_ended_sandboxes_leave_no_process(cluster):
    cluster.restart()
    replica = cluster.replicas[0]
    idle = len(replica.processes())
    name = cluster.sdk("return (await createOn(0)).sandboxId")
    assert len(replica.processes()) > idle
    cluster.sdk(f"await Sandbox.kill('{name}')")
    until(lambda: len(replica.processes()) == idle)


def test_killing_one_leaves_the_other(cluster):
    cluster.restart()
    lost, kept, snapshot, listed = cluster.sdk("""
        const both = [await createOn(0), await createOn(1)];
        for (const sandbox of both) {
            await sandbox.runCode('answer = 42');
            await sandbox.files.write('name', sandbox.sandboxId);
        }
        return [...both.map(({ sandboxId }) => sandboxId), await both[0].createSnapshot(),
            (await all(Sandbox.list())).map(({ sandboxId }) => sandboxId)]""")
    same(listed, [lost, kept])

    cluster.replicas[0].stop(signal.SIGKILL)
    same(cluster.sdk(f"""
        const kept = await Sandbox.connect('{kept}');
        const listed = (await all(Sandbox.list())).map(({{ sandboxId }}) => sandboxId);
        const made = await Promise.all([...Array(8)].map(() => Sandbox.create()));
        return [(await kept.runCode('answer')).text, await shell(kept, 'cat name'), listed,
            made.every(({{ sandboxId }}) => sandboxId.startsWith('runsbx-1-'))]"""),
         ["42", kept, [kept], True])

    running, *failures = cluster.sdk(f"""
        const lost = new Sandbox({{ sandboxId: '{lost}', envdVersion: '0.5.2', retries: 0 }});
        return [await lost.isRunning(), ...await Promise.all([lost.getInfo(), shell(lost, 'true'),
            lost.files.read('name'), lost.files.list('.'), lost.runCode('1')].map(failure))]""")
    same((running, [failure.split(":")[0] for failure in failures]),
         (False, ["SandboxError", "SandboxNotFoundError", *["TimeoutError"] * 3]))
    assert "replica for this request cannot be reached" in failures[0], failures

    cluster.replicas[0].start().await_ready()
    same(cluster.sdk(f"""
        return [(await failure(Sandbox.connect('{lost}'))).split(':')[0],
            await shell(await Sandbox.create('{snapshot["snapshotId"]}'), 'cat name')]"""),
         ["SandboxNotFoundError", lost])


def test_saved_sandboxes_outlive_their_container(cluster):
    cluster.restart(words=["--save-idle=1s"])
    replica = cluster.replicas[0]
    alone = len(replica.processes())

    def leave(script, ending=""):
        return cluster.sdk(f"""
            const sandbox = await createOn(0);
            await sandbox.runCode('answer = 42');
            const {{ pid }} = await sandbox.commands.run('{script}', {{
                background: true, timeoutMs: 0, user: 'root' }});
            {ending}
            return [sandbox.sandboxId, pid]""")

    def check(name, pid):
        same(cluster.sdk(f"""
            const sandbox = await Sandbox.connect('{name}');
            return [(await sandbox.runCode('answer')).text,
                await shell(sandbox, 'ls -d /proc/{pid}'),
                (await sandbox.commands.list()).some(({{ pid }}) => pid === {pid})]"""),
             ["42", f"/proc/{pid}\n", True])

    saved = [leave("sleep 600", "await sandbox.pause();"), leave("sleep 600")]
    until(lambda: len(replica.processes()) == alone)
    replica.stop(signal.SIGKILL)
    replica.start().await_ready()
    for sandbox in saved:
        check(*sandbox)

    saved.append(leave("while ((SECONDS < 200)); do :; done"))
    replica.stop(signal.SIGTERM)
    same(replica.process.returncode, 0)
    replica.start().await_ready()
    for sandbox in saved:
        check(*sandbox)
