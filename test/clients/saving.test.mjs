// Sandboxes that go to disk and come back, through the unmodified SDKs.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import path from 'node:path';
import { test } from 'node:test';
import { SOURCE, Server, inside, load, until } from './kit.mjs';

const { Sandbox } = load('@e2b/code-interpreter');

const SOON = ['--save-idle', '400ms'];
const NEVER = ['--save-idle', 'never'];
const IN_BACKGROUND = { background: true, timeoutMs: 0 };

class Saver extends Server {
  file = ({ sandboxId }, kind = 'checkpoint') => path.join(this.state, 'serve.d', `${sandboxId}.${kind}`);
  isLive = async ({ sandboxId }) => (await this.list()).some(({ id }) => id === sandboxId);
  isSaved = async (sandbox) => fs.existsSync(this.file(sandbox)) && !await this.isLive(sandbox);
  awaitSaved = (sandbox) => until(() => this.isSaved(sandbox), `saved: ${this.log.slice(-2000)}`);

  async figure(name) {
    const lines = (await this.request('GET', '/metrics')).text.split('\n');
    return Number(lines.find((line) => line.startsWith(`runsbx_${name} `)).split(' ')[1]);
  }
}

function own(context) {
  const server = new Saver();
  context.after(() => server.close());
  return server;
}

async function listen(context, server) {
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  context.after(() => server.close());
  return server.address().port;
}

const sh = async (sandbox, script, options) => (await sandbox.commands.run(script, options)).stdout;

async function leave(sandbox, script, options) {
  const command = await sandbox.commands.run(script, { ...IN_BACKGROUND, ...options });
  await command.disconnect();
  return command.pid;
}

// Waits until a command that has been left says `text`.
async function hear(sandbox, kind, pid, ask, text) {
  let heard = '';
  const take = (data) => { heard += Buffer.from(data); };
  const command = await sandbox[kind].connect(pid, kind === 'pty' ? { onData: take } : { onStdout: take });
  await (kind === 'pty' ? sandbox.pty.sendInput(pid, Buffer.from(ask)) : sandbox.commands.sendStdin(pid, ask));
  await until(() => heard.includes(text), `${text} after ${ask}`);
  await command.disconnect();
}

test('a pause costs no process, and all carries on', async (context) => {
  const server = await own(context).start(NEVER);
  const sandbox = await Sandbox.create({ envs: { A: '1' } });
  await sandbox.runCode('answer = 42');
  const counter = await sandbox.commands.run('while read; do echo "$$ $((++n))"; done', { ...IN_BACKGROUND, stdin: true });
  await hear(sandbox, 'commands', counter.pid, '\n', `${counter.pid} 1`);
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, timeoutMs: 0, onData() {} });
  await hear(sandbox, 'pty', terminal.pid, 'x=7; echo $((x * 3))!\n', '21!');
  await terminal.disconnect();
  const rpc = async (method, body) => (await server.request('POST', `/filesystem.Filesystem/${method}`, body, {
    ...inside(sandbox), 'Content-Type': 'application/json',
  })).json;
  const { watcherId } = await rpc('CreateWatcher', { path: '~' });
  const user = await sh(sandbox, 'id');

  // The counter's first client is still attached.
  await sandbox.pause();
  assert.equal(await server.isSaved(sandbox), true, server.log);
  await assert.rejects(counter.wait());
  assert.equal(fs.statSync(server.file(sandbox)).mode & 0o777, 0o600);
  assert.equal(await sandbox.isRunning(), false);

  await Sandbox.connect(sandbox.sandboxId);
  assert.equal(fs.existsSync(server.file(sandbox)), false);
  assert.equal((await sandbox.runCode('answer')).text, '42');
  await hear(sandbox, 'commands', counter.pid, '\n', `${counter.pid} 2`);
  await hear(sandbox, 'pty', terminal.pid, 'echo $((x * 5))!\n', '35!');
  assert.equal(await sh(sandbox, 'id; touch ~/new; echo $A'), `${user}1\n`);
  await until(async () => (await rpc('GetWatcherEvents', { watcherId })).events?.some(({ name }) => name === 'new'));
  assert.equal(await sandbox.commands.kill(counter.pid), true);
});

test('a pause cuts requests, but spoils neither a cell nor a file', async (context) => {
  const server = await own(context).start(NEVER);
  const sandbox = await Sandbox.create();
  await sandbox.files.write('/tmp/f', 'old');
  const upload = http.request(`${server.url}/files?path=/tmp/f`,
    { method: 'POST', headers: { ...inside(sandbox), 'Content-Type': 'application/octet-stream' } });
  const refusal = once(upload, 'response');
  upload.write('half'.repeat(50_000));
  const cell = assert.rejects(sandbox.runCode(`import os, time
open("/tmp/begun", "w").close()
while not os.path.exists("/tmp/go"): time.sleep(0.01)
answer = 42`));
  await until(() => sandbox.files.exists('/tmp/begun'));

  await sandbox.pause();
  upload.end('rest');
  assert.equal((await refusal)[0].resume().statusCode, 502);
  await cell;
  await Sandbox.connect(sandbox.sandboxId);
  await sandbox.files.write('/tmp/go', '');
  assert.deepEqual([(await sandbox.runCode('answer')).text, await sandbox.files.read('/tmp/f')], ['42', 'old']);
});

test('with no room at all, a pause only holds it', async (context) => {
  const server = await own(context).start(['--max-saved', '0']);
  const sandbox = await Sandbox.create();
  await sandbox.pause();
  await sandbox.createSnapshot();
  assert.deepEqual((await server.list()).map(({ state }) => state), ['paused']);
  assert.deepEqual([await server.figure('saved_bytes'), await server.figure('checkpoints_total{result="failed"}')], [0, 0]);
});

test('an idle one is saved unseen, and many requests wake it once', async (context) => {
  const server = await own(context).start(SOON);
  const sandbox = await Sandbox.create();
  await sandbox.runCode('answer = 42');
  const pid = await leave(sandbox, 'exec sleep 600');
  const before = await sandbox.getInfo();
  await server.awaitSaved(sandbox);

  assert.deepEqual(await sandbox.getInfo(), before);
  assert.deepEqual((await Sandbox.list().nextItems()).map(({ state }) => state), ['running']);
  const [sample] = await sandbox.getMetrics();
  assert.ok(sample.memUsed > 1 << 20 && sample.cpuUsedPct === 0, JSON.stringify(sample));
  await sandbox.setTimeout(600_000);
  assert.deepEqual([await server.figure('sandboxes_saved'), await server.figure('saved_bytes')],
    [1, fs.statSync(server.file(sandbox)).size]);

  // From here on nothing saves it again, however slow the host.
  await server.stop();
  await server.start(NEVER);
  assert.ok(await server.isSaved(sandbox));
  const answers = await Promise.all([...Array(12).keys()].map((n) => sh(sandbox, `kill -0 ${pid} && echo ${n}`)));
  assert.deepEqual(answers.map(Number), [...Array(12).keys()]);
  assert.equal(await server.figure('restores_total{result="ok"}'), 1);
  assert.equal((await sandbox.runCode('answer')).text, '42');
});

test('work of any kind keeps it awake', async (context) => {
  const accepted = [];
  const port = await listen(context, net.createServer((socket) => accepted.push(socket.on('error', () => {}))));
  const server = await own(context).start(['--save-idle', '1s', '--allow-net', `localhost:${port}`]);
  const [computes, connected, attached, entered] = await Promise.all([0, 1, 2, 3].map(() => Sandbox.create()));
  const [pid, , command] = await Promise.all([
    leave(computes, 'while ((SECONDS < 100)); do :; done'),
    leave(connected, `exec sleep 600 </dev/tcp/127.0.0.1/${port}`),
    attached.commands.run('exec sleep 600', IN_BACKGROUND)]);
  const exec = server.runsbx('exec', entered.sandboxId, '--', 'sh', '-c', 'echo $$ >/tmp/pid; exec sleep 600');
  await until(async () => accepted.length && await entered.files.exists('/tmp/pid'));
  const checkpoints = () => [computes, connected, attached, entered]
    .map(({ sandboxId }) => server.log.split(`'${sandboxId}' was saved`).length);
  const before = checkpoints();

  // One that has come later shows that there was time enough.
  await server.awaitSaved(await Sandbox.create());
  assert.deepEqual(checkpoints(), before);

  await computes.commands.kill(pid);
  accepted[0].end();
  await command.disconnect();
  await sh(entered, 'kill $(</tmp/pid)', { user: 'root' });
  assert.equal((await exec).status, 143);
  for (const sandbox of [computes, connected, attached, entered]) await server.awaitSaved(sandbox);
});

test('no request is lost to a checkpoint, or to the death of the server', async (context) => {
  const server = await own(context).start(['--save-idle', '1ms']);
  const sandbox = await Sandbox.create();
  const isOnItsWay = () => JSON.parse(fs.readFileSync(server.file(sandbox, 'sandbox'))).saved;
  const spin = async (probe) => {
    for (const deadline = Date.now() + 60_000; !probe(); await new Promise(setImmediate)) {
      assert.ok(Date.now() < deadline, `never came true: ${probe}`);
    }
  };
  let steps = 0;
  const step = async () => assert.equal(await sh(sandbox, 'echo >>/tmp/steps; wc -l </tmp/steps'), `${++steps}\n`);
  const crash = async () => {
    await server.stop('SIGKILL');
    await server.start();
  };

  for (const event of [() => {}, crash]) {
    for (const moment of [isOnItsWay, () => fs.existsSync(server.file(sandbox))]) {
      await step();
      await spin(moment);
      await event();
    }
  }
  for (const moment of [() => fs.existsSync(path.join(server.state, sandbox.sandboxId)), () => !fs.existsSync(server.file(sandbox))]) {
    await step();
    await server.awaitSaved(sandbox);
    let answered = false;
    const waking = sandbox.isRunning().catch(() => {}).finally(() => { answered = true; });
    await spin(() => answered || moment());
    await crash();
    await waking;
  }
  await step();
});

test('kill and expiry remove the file', async (context) => {
  const server = own(context);
  server.write('brief.policy', 'timeout = 3\n');
  await server.start([...SOON, '--template', 'brief=brief.policy']);
  const [paused, killed, expires, pauses] = [await Sandbox.create('brief'), await Sandbox.create(),
    await Sandbox.create(), await Sandbox.create({ lifecycle: { onTimeout: 'pause' } })];
  await paused.pause().catch((error) => assert.match(error.message, /not found/));
  for (const sandbox of [killed, expires, pauses]) await server.awaitSaved(sandbox);

  await Promise.all([killed.kill(), expires.setTimeout(0), pauses.setTimeout(0)]);
  await until(async () => (await Sandbox.list().nextItems()).map(({ state }) => state).join() === 'paused'
    && (await pauses.getInfo()).state === 'paused');
  assert.deepEqual(fs.readdirSync(path.join(server.state, 'serve.d')).sort(),
    ['lock', `${pauses.sandboxId}.checkpoint`, `${pauses.sandboxId}.sandbox`]);
  assert.equal(await server.figure('restores_total{result="ok"}'), 0);
});

test('one that cannot be saved stays as it is', async (context) => {
  const server = await own(context).start([...SOON, '--max-saved', '32M']);
  const [large, awkward] = [await Sandbox.create(), await Sandbox.create()];
  await Promise.all([sh(large, 'head -c 40M /dev/urandom >/tmp/f'),
    awkward.runCode('import socket; a, b = socket.socketpair(); socket.send_fds(a, [b"x"], [0])')]);
  await large.pause();
  await until(() => server.log.includes(`'${awkward.sandboxId}' cannot be saved, and stays running: cannot save`));
  assert.match(server.log, /cannot be saved, and stays paused: .*--max-saved/);

  await server.awaitSaved(await Sandbox.create());
  assert.ok(await server.figure('checkpoints_total{result="failed"}') < 6, server.log);
  assert.equal((await awkward.runCode('len(socket.recv_fds(b, 1, 1)[1])')).text, '1');
  assert.equal(await sh(await Sandbox.connect(large.sandboxId), 'wc -c </tmp/f'), `${40 << 20}\n`);
});

test('a key encrypts them, and a failed restore keeps the file', async (context) => {
  const server = own(context);
  const key = server.write('key', '0123456789abcdef'.repeat(4));
  server.write('other', 'fedcba9876543210'.repeat(4));
  server.write('weak', 'a');
  for (const [flags, complaint] of [[['--key-file', 'weak'], /weak/], [['--key-file', '/dev/stdin'], /anew/],
    [['--max-saved', '0', '--save-on-exit'], /no room/], [['--save-idle', '0'], /never/]]) {
    assert.match((await server.runsbx('serve', '--listen', '0', ...flags)).stderr, complaint);
  }
  await server.start(['--key-file', 'key', '--save-on-exit']);
  const [sandbox, paused] = [await Sandbox.create(), await Sandbox.create()];
  await paused.pause();
  assert.equal(await sh(sandbox, `echo kept >/tmp/f; for f in ${server.folder}/other ${key} ${server.file(paused)}; do
    test -e $f && echo $f; done; true`, { user: 'root' }), `${server.folder}/other\n`);
  assert.equal(await server.stop(), 0);
  assert.deepEqual(await server.list(), []);

  await server.start(['--key-file', 'other']);
  await assert.rejects(sh(sandbox, 'true'), /cannot be woken, and stays saved: .*key/);
  await assert.rejects(Sandbox.connect(paused.sandboxId), /500: .*cannot be woken/);
  assert.deepEqual([await server.isSaved(sandbox), await server.isSaved(paused)], [true, true]);
  await server.stop();

  // What the exit had interrupted goes on unasked.
  await server.start(['--key-file', 'key']);
  await until(async () => !fs.existsSync(server.file(sandbox)));
  assert.deepEqual([await sh(sandbox, 'cat /tmp/f'), await server.isSaved(paused)], ['kept\n', true]);
});

test('it wakes under the present policy, with its own rules and secrets', async (context) => {
  const server = own(context);
  execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes',
    '-subj', '/CN=vault.test', '-addext', 'subjectAltName=DNS:vault.test', '-keyout', 'tls.key', '-out', 'tls.pem'],
  { cwd: server.folder, stdio: 'ignore' });
  const [key, cert] = ['tls.key', 'tls.pem'].map((name) => fs.readFileSync(path.join(server.folder, name)));
  const vault = await listen(context, https.createServer({ key, cert }, (request, reply) =>
    reply.end(String(request.headers.authorization === 'made-up-secret-value'))));
  const ports = await Promise.all([0, 1, 2, 3].map(() => listen(context, net.createServer((socket) => socket.destroy()))));
  server.write('token', 'made-up-secret-value');
  const policy = (...open) => [...NEVER, '--audit', 'audit.jsonl', '--ca-file', 'tls.pem', '--add-host', 'vault.test=127.0.0.1',
    '--secret', `TOKEN=file:token@vault.test:${vault}`, ...open.flatMap((n) => ['--allow-net', `localhost:${ports[n]}`])];

  await server.start(policy(0, 1, 2));
  const sandbox = await Sandbox.create();
  const ask = async () => (await sandbox.runCode('ask()')).text;
  await sandbox.runCode(`import http.client, os, ssl
trust = ssl.create_default_context()
def ask():
    c = http.client.HTTPSConnection("vault.test", ${vault}, context=trust)
    c.request("GET", "/", headers={"Authorization": os.environ["TOKEN"]})
    return c.getresponse().read()`);
  assert.equal(await ask(), "b'true'");
  await sandbox.pause();
  await sandbox.updateNetwork({ denyOut: [`127.0.0.1:${ports[1]}`] });
  assert.equal(await server.isSaved(sandbox), true);
  await server.stop();

  await server.start(policy(1, 2, 3));
  await Sandbox.connect(sandbox.sandboxId);
  assert.equal(await ask(), "b'true'");
  assert.equal(await sh(sandbox, `for port in ${ports.join(' ')}; do
    { : </dev/tcp/127.0.0.1/$port && printf y; } 2>/dev/null || printf n; done`), 'nnyy');
  await sandbox.kill();

  const records = fs.readFileSync(path.join(server.folder, 'audit.jsonl'), 'utf8').trim().split('\n').map((line) => JSON.parse(line));
  assert.ok(records.some(({ path }) => path?.endsWith?.('/network')));
  assert.equal(records.findLast(({ event }) => event === 'start').labels.sandbox, sandbox.sandboxId);
  assert.equal((await server.runsbx('audit', 'verify', 'audit.jsonl')).status, 0);
});

test('a pause gives no new processor time', async (context) => {
  const server = await own(context).start([...NEVER, '--cpu-time', '1500ms']);
  const sandbox = await Sandbox.create();
  const burn = (seconds) => sh(sandbox, `exec python3 -Sc "import time\nwhile time.process_time() < ${seconds}: pass"`);
  await burn(0.5);
  await sandbox.pause();
  assert.equal(await server.isSaved(sandbox), true);
  await Sandbox.connect(sandbox.sandboxId);
  await assert.rejects(burn(1.2));
  await until(() => /has ended: .*--cpu-time/.test(server.log));
});

test('forks and snapshots have the memory, even of one that stays saved', async (context) => {
  const server = await own(context).start(NEVER);
  const sandbox = await Sandbox.create();
  await sandbox.runCode('answer = 42; open("/tmp/f", "w").write("kept")');
  const live = await sandbox.createSnapshot();
  await sandbox.runCode('answer += 1');
  await sandbox.pause();
  const { ino } = fs.statSync(server.file(sandbox));
  const [[fork], saved] = [await sandbox.fork(), await sandbox.createSnapshot()];
  assert.deepEqual([await server.isSaved(sandbox), fs.statSync(server.file(sandbox)).ino], [true, ino]);
  await sandbox.kill();

  for (const [copy, answer] of [[fork, '43'], [await Sandbox.create(live.snapshotId), '42'],
    [await Sandbox.create(saved.snapshotId), '43']]) {
    assert.equal((await copy.runCode('answer')).text, answer);
  }
  fs.truncateSync(server.file({ sandboxId: live.snapshotId }, 'memory'), 1000);
  const { json } = await server.request('POST', '/sandboxes', { templateID: live.snapshotId });
  assert.equal(json.memory, false);
  assert.equal(await sh(await Sandbox.connect(json.sandboxID), 'cat /tmp/f'), 'kept');
  for (const { snapshotId } of [live, saved]) await Sandbox.deleteSnapshot(snapshotId);
  assert.equal(await server.figure('saved_bytes'), 0);
});

test('a record of version 2 is read, and its file outranks a paused sandbox', async (context) => {
  const server = own(context);
  const sandbox = { sandboxId: 'v2-0123456789abcdef0123' };
  await server.runsbx('run', sandbox.sandboxId, '--detach');
  fs.mkdirSync(path.dirname(server.file(sandbox)));
  fs.copyFileSync(path.join(SOURCE, `test/clients/fixtures/${sandbox.sandboxId}.sandbox`), server.file(sandbox, 'sandbox'));
  await server.runsbx('exec', sandbox.sandboxId, 'sh', '-c', 'echo kept >/tmp/f');
  await server.runsbx('pause', sandbox.sandboxId);
  await server.runsbx('checkpoint', sandbox.sandboxId, '--leave-running', '--file', server.file(sandbox));
  await server.start(NEVER);

  assert.equal(await server.isSaved(sandbox), true);
  const [{ memUsed, diskUsed }] = await Sandbox.getMetrics(sandbox.sandboxId);
  assert.deepEqual([memUsed, diskUsed, (await Sandbox.getInfo(sandbox.sandboxId)).state], [3145728, 4096, 'paused']);
  assert.equal(await sh(await Sandbox.connect(sandbox.sandboxId), 'echo $A $(</tmp/f)'), '1 kept\n');
});
