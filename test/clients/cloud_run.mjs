// Drives runsbx with the real @computesdk/cloud-run, in its local command mode.
// Usage: node cloud_run.mjs FOLDER-WITH-NODE_MODULES, from an empty folder.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";

const { cloudRun } = createRequire(`${process.argv[2]}/`)("@computesdk/cloud-run");
const here = process.cwd();
const runArgs = ["--timeout", "100"];

async function expect(sandbox, command, options, wanted) {
  const { stdout, stderr, exitCode } = await sandbox.runCommand(command, options);
  assert.deepEqual({ stdout, stderr, exitCode }, { stderr: "", exitCode: 0, ...wanted });
}

async function ephemeral() {
  mkdirSync("shared");
  const mounts = [{ src: `${here}/shared`, dst: "/mnt" }];
  const provider = cloudRun({ rootfs: "/", write: true, mounts, env: { A: "1" }, runArgs });
  const sandbox = await provider.sandbox.create();

  await expect(sandbox, "echo $A $B; pwd; echo no >&2; exit 7", { env: { B: "2 3" }, cwd: "/usr" },
               { stdout: "1 2 3\n/usr\n", stderr: "no\n", exitCode: 7 });
  await expect(sandbox, "echo kept >/mnt/a; echo lost >b", {}, { stdout: "" });
  await expect(sandbox, "test -e b", {}, { stdout: "", exitCode: 1 });
  assert.equal(readFileSync("shared/a", "utf8"), "kept\n");
  await sandbox.destroy();
}

async function stateful() {
  const provider = cloudRun({ executionMode: "stateful", allowEgress: true, runArgs });
  const sandbox = await provider.sandbox.create({ name: "steps", envs: { A: "1" } });
  const files = sandbox.filesystem;

  await assert.rejects(provider.sandbox.create({ name: "steps" }), /already exists/);
  await files.writeFile(`${here}/made/note`, "Zoë\n");
  assert.equal(await files.readFile(`${here}/made/note`), "Zoë\n");
  assert.deepEqual((await files.readdir(`${here}/made`)).map((entry) => entry.name), ["note"]);
  assert.ok(!existsSync("made"));
  await expect(sandbox, "echo $A $B; pwd", { env: { B: "2" }, cwd: `${here}/made` },
               { stdout: `1 2\n${here}/made\n` });

  await expect(sandbox, "mkfifo pipe", {}, { stdout: "" });
  await expect(sandbox, "echo served >pipe", { background: true }, { stdout: "" });
  await expect(sandbox, "cat pipe", {}, { stdout: "served\n" });
  assert.equal((await sandbox.runCommand("sleep 100", { timeout: 100 })).exitCode, 124);

  await files.remove(`${here}/made`);
  assert.equal(await files.exists(`${here}/made`), false);
  await sandbox.destroy();
  assert.match((await sandbox.runCommand("true")).stderr, /not found/);
  await sandbox.destroy();
}

await ephemeral();
await stateful();
console.log("done");
