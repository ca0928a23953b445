// The control API, through the unmodified SDK. Commands go by `runsbx exec`, which checks as well
// that each sandbox is an ordinary one.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { after, afterEach, test } from 'node:test';
import { ONE_SERVER, Server, load, until } from './kit.mjs';

const { Sandbox, ALL_TRAFFIC } = load('e2b');

// Echoes, on two ports of the loopback.
const accepted = new Set();
const [first, second, closed] = await Promise.all([0, 1, 2].map(async () => {
  const echo = net.createServer((socket) => {
    accepted.add(socket.on('close', () => accepted.delete(socket)).on('error', () => {}));
    socket.pipe(socket);
  });
  await once(echo.listen(0, '127.0.0.1').unref(), 'listening');
  return echo.address().port;
}));

const server = new Server();
after(() => server.close());
server.write('token', 'made-up-secret-value');
server.write('small.policy', 'memory = 64M\ncpus = 1\ntimeout = 1h\nenv = KIND=small\n');
server.write('audited.policy', 'audit = audit.jsonl\n');
server.write('online.policy', `allow-net = localhost:${first}\nallow-net = echo.test:${second}
add-host = echo.test=127.0.0.1\nsecret = TOKEN=file:token@vault.test\n`);
await server.start(['-e', 'KIND=base', ...['small', 'audited', 'online']
  .flatMap((name) => ['--template', `${name}=${name}.policy`])]);

const sh = async (sandbox, script) =>
  (await server.runsbx('exec', sandbox.sandboxId, '--', 'bash', '-c', script)).stdout;
const ids = (infos) => infos.map(({ sandboxId }) => sandboxId);
const all = async (pages) => (pages.hasNext ? [...await pages.nextItems(), ...await all(pages)] : []);
const listed = async (options) => ids(await all(Sandbox.list(options)));
const stateOf = async ({ sandboxId }) =>
  (await server.list()).find(({ id }) => id === sandboxId)?.state;
const secondsLeft = async (sandbox) => ((await sandbox.getInfo()).endAt - Date.now()) / 1000;

afterEach(async () => {
  for (const id of await listed()) await Sandbox.kill(id);
});

test('a sandbox is made, described and killed', async () => {
  const envs = { A: 'b "c"\n$d \\ \x1b é #', KIND: '~/x', EMPTY: '', B: '\nshare = /\n' };
  const sandbox = await Sandbox.create({ envs, metadata: { job: '--share=/' } });
  assert.match(sandbox.sandboxId, /^(sbx|runsbx-\d)-[0-9a-f]{20}$/);
  assert.equal(await sandbox.isRunning(), true);
  assert.equal(await sh(sandbox, 'printf "%s|" "$A" "$KIND" "${EMPTY-unset}" "$B"'),
    `${Object.values(envs).join('|')}|`);

  const info = await sandbox.getInfo();
  assert.deepEqual([info.templateId, info.state, info.metadata, info.lifecycle],
    ['base', 'running', { job: '--share=/' }, { onTimeout: 'kill', autoResume: false }]);
  assert.equal(Math.round((info.endAt - info.startedAt) / 60_000), 5);

  const [{ pid }] = await server.list();
  assert.doesNotMatch(fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8'), /KIND|share/);

  assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(sandbox.getInfo(), { name: 'SandboxNotFoundError' });
  assert.deepEqual(await server.list(), []);
  assert.deepEqual(server.stored().filter((name) => !['ca.key', 'lock'].includes(name)), []);
});

test('templates lie over the flags of serve', async () => {
  const small = await Sandbox.create('small');
  const { cpuCount, memoryMB } = await small.getInfo();
  assert.deepEqual([cpuCount, memoryMB, await sh(small, 'echo $KIND; nproc')], [1, 64, 'small\n1\n']);
  await assert.rejects(small.setTimeout(7_200_000), /over the 3600 seconds/);

  const interpreter = await load('@e2b/code-interpreter').Sandbox.create();
  assert.equal(await sh(interpreter, 'echo $KIND; cat token'), 'base\n');
  for (const name of ['absent', '../state', 'small.policy', '']) {
    assert.equal((await server.request('POST', '/sandboxes', { templateID: name })).status, 404);
  }
  await assert.rejects(Sandbox.create('online', { envs: { TOKEN: 'x' } }), /403: TOKEN .* secret/);
});

test('lists are filtered and paged', ONE_SERVER, async () => {
  const made = [];
  for (const [index, template] of ['base', 'small', 'base'].entries()) {
    const metadata = { all: 'a&b=c é%41', odd: String(index % 2) };
    const sandbox = await Sandbox.create(template, { metadata });
    const { startedAt } = await sandbox.getInfo();
    await until(() => Date.now() > startedAt);
    made.push(sandbox);
  }
  const [a, b, c] = ids(made);
  await made[0].pause();

  assert.deepEqual(await listed(), [c, b, a]);
  assert.deepEqual(await listed({ order: 'asc' }), [a, b, c]);
  assert.deepEqual(await listed({ query: { state: ['paused'] } }), [a]);
  assert.deepEqual(await listed({ query: { template: 'small' } }), [b]);
  assert.deepEqual(await listed({ query: { metadata: { all: 'a&b=c é%41', odd: '0' } } }), [c, a]);
  assert.deepEqual(await listed({ query: { metadata: { odd: '2' } } }), []);
  assert.deepEqual(await listed({ query: { startedAfter: (await made[1].getInfo()).startedAt } }), [c, b]);

  const { json, text } = await server.request('GET', '/sandboxes');
  assert.deepEqual(json.map(({ sandboxID }) => sandboxID), [c, b]);
  assert.doesNotMatch(text, /token/i);

  const pages = Sandbox.list({ limit: 2 });
  assert.deepEqual(ids(await pages.nextItems()), [c, b]);
  await Sandbox.kill(b);
  assert.deepEqual(ids(await pages.nextItems()), [a]);
  assert.equal(pages.hasNext, false);
});

test('a timeout is moved, and ends the sandbox', async () => {
  const sandbox = await Sandbox.create({ timeoutMs: 1_000_000 });
  await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 100_000 });
  assert.ok(await secondsLeft(sandbox) > 500);
  await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 3_000_000 });
  assert.ok(await secondsLeft(sandbox) > 2000);
  await sandbox.setTimeout(0);
  await until(async () => !await sandbox.isRunning());
  assert.deepEqual(await server.list(), []);
});

test('a pause holds it until it is connected to', async () => {
  const sandbox = await Sandbox.create();
  await sh(sandbox, 'sleep 600 & echo $! >/tmp/pid');
  assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false]);
  assert.deepEqual([await stateOf(sandbox), await sandbox.isRunning()], [undefined, false]);
  assert.equal((await sandbox.getInfo()).state, 'paused');

  const again = await Sandbox.connect(sandbox.sandboxId);
  assert.equal(await again.isRunning(), true);
  assert.equal(await sh(again, 'kill -0 $(cat /tmp/pid) && echo alive'), 'alive\n');

  const resume = async () =>
    (await server.request('POST', `/sandboxes/${sandbox.sandboxId}/resume`, {})).status;
  assert.deepEqual([await resume(), await sandbox.pause(), await resume()], [409, true, 201]);
});

test('with a lifecycle, a timeout pauses and a request resumes', async () => {
  const sandbox = await Sandbox.create({ lifecycle: { onTimeout: 'pause', autoResume: true } });
  await sandbox.setTimeout(0);
  await until(async () => (await sandbox.getInfo()).state === 'paused');
  assert.equal(await sandbox.isRunning(), true);
  assert.equal(await stateOf(sandbox), 'running');
  assert.ok(await secondsLeft(sandbox) > 100);
});

test('one that ends behind the server\'s back is forgotten', async () => {
  const [deleted, greedy] = [await Sandbox.create(), await Sandbox.create('small')];
  await server.runsbx('delete', '--force', deleted.sandboxId);
  await sh(greedy, 'printf -v x "%100000000s" ""; sleep 50');
  await until(async () => (await listed()).length === 0);
  assert.deepEqual(await server.list(), []);
  await until(() => server.log.match(new RegExp(`${greedy.sandboxId}' has ended: .*--memory`)));
});

test('forks have the files and variables, and tokens of their own', async () => {
  const parent = await Sandbox.create({ envs: { A: '1' }, metadata: { job: '7' } });
  await sh(parent, 'echo before >/tmp/f');
  const forks = await Sandbox.fork(parent.sandboxId, { count: 2 });
  await sh(forks[0], 'echo after >/tmp/f');
  assert.deepEqual(await Promise.all([parent, ...forks].map((each) => sh(each, 'echo $A $(</tmp/f)'))),
    ['1 before\n', '1 after\n', '1 before\n']);
  assert.equal(new Set([parent, ...forks].map((each) => each.envdAccessToken)).size, 3);

  await parent.pause();
  const [late] = await parent.fork();
  await parent.kill();
  assert.equal(await sh(late, 'cat /tmp/f'), 'before\n');
  assert.deepEqual((await late.getInfo()).metadata, { job: '7' });
});

test('a fork has the running commands too', async () => {
  const parent = await Sandbox.create();
  const command = await parent.commands.run('x=remembered; read -r; echo $x >/tmp/f', { background: true, stdin: true });
  await command.disconnect();
  const [fork] = await parent.fork();
  await fork.commands.sendStdin(command.pid, '\n');
  await until(async () => await sh(fork, 'cat /tmp/f') === 'remembered\n');
  assert.equal(await parent.files.exists('/tmp/f'), false);
});

test('a snapshot outlasts its sandbox, and makes others', async () => {
  const sandbox = await Sandbox.create('small', { envs: { A: '1', B: '2' } });
  await sh(sandbox, 'echo old >/tmp/f');
  const old = await sandbox.createSnapshot();
  await sh(sandbox, 'echo new >/tmp/f');
  const named = await sandbox.createSnapshot({ name: 'ready:v1' });
  await assert.rejects(sandbox.createSnapshot({ name: 'small' }), /409/);
  await assert.rejects(sandbox.createSnapshot({ name: '../x' }), /400/);
  await sandbox.kill();

  const snapshots = (options) => all(Sandbox.listSnapshots(options));
  assert.deepEqual(await snapshots({ sandboxId: sandbox.sandboxId }), [named, old]);
  assert.deepEqual(await snapshots({ name: 'ready:v1' }), [{ ...named, names: ['ready:v1'] }]);
  assert.deepEqual(await snapshots({ sandboxId: 'other' }), []);

  const copy = await Sandbox.create(old.snapshotId, { envs: { B: '3' } });
  assert.equal(await sh(copy, 'echo $KIND $A $B $(</tmp/f)'), 'small 1 3 old\n');
  assert.equal(await sh(await Sandbox.create('ready:v1'), 'cat /tmp/f'), 'new\n');

  await assert.rejects(Sandbox.deleteSnapshot('small'), /403/);
  for (const [reference, was] of [[old.snapshotId, true], [old.snapshotId, false], ['ready:v1', true]]) {
    assert.equal(await Sandbox.deleteSnapshot(reference), was);
  }
  await assert.rejects(Sandbox.create('ready:v1'), /404/);
  assert.doesNotMatch(server.stored().join(), /tar|snapshot/);
});

const reached = (sandbox) => sh(sandbox, `for to in 127.0.0.1/${first} echo.test/${second} \
  127.0.0.1/${closed}; do { : </dev/tcp/$to && printf y; } 2>/dev/null || printf n; done`);

test('network rules narrow the template, and never widen it', async () => {
  for (const [options, expected] of [
    [{ allowInternetAccess: true }, 'yyn'],
    [{ allowInternetAccess: false }, 'nnn'],
    [{ network: { allowOut: [ALL_TRAFFIC, `127.0.0.1:${closed}`] } }, 'yyn'],
    [{ network: { allowOut: ['echo.test'], denyOut: [ALL_TRAFFIC] } }, 'nyn'],
    [{ network: { denyOut: [`127.0.0.0/8:${second}`] } }, 'ynn'],
  ]) {
    assert.equal(await reached(await Sandbox.create('online', options)), expected, JSON.stringify(options));
  }

  const offline = await Sandbox.create({ network: { allowOut: ['127.0.0.1'] } });
  await offline.updateNetwork({ allowOut: ['localhost'], allowInternetAccess: true });
  assert.equal(await sh(offline, `: </dev/tcp/127.0.0.1/${first} && echo reached`), '');
});

test('new rules hold at once, for open connections and for forks', async () => {
  const sandbox = await Sandbox.create('online');
  await until(() => accepted.size === 0);
  await sh(sandbox, `cat </dev/tcp/127.0.0.1/${first} & cat </dev/tcp/echo.test/${second} &`);
  await until(() => accepted.size === 2);
  await sandbox.updateNetwork({ allowOut: ['echo.test'] });
  await until(() => accepted.size < 2);
  assert.deepEqual([...accepted].map((socket) => socket.localPort), [second]);
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, ['echo.test']);

  const [fork] = await sandbox.fork();
  assert.deepEqual([await reached(sandbox), await reached(fork)], ['nyn', 'nyn']);
  await sandbox.updateNetwork({});
  assert.deepEqual([await reached(sandbox), await reached(fork)], ['yyn', 'nyn']);
});

test('metrics follow what is used', async () => {
  const sandbox = await Sandbox.create('small');
  const [idle] = await sandbox.getMetrics();
  assert.deepEqual([idle.cpuCount, idle.memTotal, idle.diskUsed < 1e6], [1, 64 << 20, true]);

  await sh(sandbox, 'head -c 8M /dev/zero >/tmp/f; while ((SECONDS < 60)); do :; done &');
  const busy = await until(async () => (await sandbox.getMetrics()).find((now) => now.cpuUsedPct > 3));
  assert.ok(busy.diskUsed >= 8 << 20 && busy.memUsed > busy.diskUsed, JSON.stringify(busy));
  assert.deepEqual(await sandbox.getMetrics({ end: new Date(1e12) }), []);
});

test('each request is tied to its records in the audit log', async () => {
  const created = await server.request('POST', '/sandboxes', { templateID: 'audited' });
  const at = `/sandboxes/${created.json.sandboxID}`;
  await (await Sandbox.connect(created.json.sandboxID)).commands.run('true');
  const forked = await server.request('POST', `${at}/fork`, {});
  const paused = await server.request('POST', `${at}/pause`);
  const killed = await server.request('DELETE', at);
  await Sandbox.kill(forked.json[0].sandbox.sandboxID);

  const records = fs.readFileSync(path.join(server.folder, 'audit.jsonl'), 'utf8')
    .trim().split('\n').map((line) => JSON.parse(line));
  const find = (reply, event) => records.find((record) =>
    record.event === event && record.labels.request === reply.headers.get('x-request-id'));
  assert.equal(find(created, 'start').sandbox, created.json.sandboxID);
  assert.equal(find(forked, 'start').labels.sandbox, forked.json[0].sandbox.sandboxID);
  const { request } = records.find(({ event }) => event === 'command').labels;
  assert.match(server.log, new RegExp(`request=${request} .* /process.Process/Start`));
  assert.equal(find(paused, 'request').path, `${at}/pause`);
  assert.equal(find(killed, 'request').method, 'DELETE');
  assert.equal((await server.runsbx('audit', 'verify', 'audit.jsonl')).status, 0);
});
