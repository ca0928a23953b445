// The server itself, mostly in raw HTTP: keys, bad requests, limits, restarts and TLS.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import https from 'node:https';
import net from 'node:net';
import path from 'node:path';
import { Readable } from 'node:stream';
import { after, test } from 'node:test';
import { KEY, SOURCE, Server, inside, load, startServer, until } from './kit.mjs';

const { Sandbox } = load('e2b');

const shared = await startServer(['--replica', 'api-0']);
after(() => shared.close());

function own(context) {
  const server = new Server();
  context.after(() => server.close());
  return server;
}

async function create(server, body = {}) {
  const { status, json } = await server.request('POST', '/v2/sandboxes', body);
  assert.equal(status, 201, json.message);
  return { ...json, sandboxId: json.sandboxID };
}

// `reply` is all that comes until the server hangs up.
async function dial(server, text) {
  const socket = net.connect(new URL(server.url).port, '127.0.0.1').on('error', () => {});
  let received = '';
  socket.on('data', (data) => { received += data; });
  const reply = new Promise((resolve) => { socket.on('close', () => resolve(received)); });
  await once(socket, 'connect');
  socket.write(text);
  return { socket, reply };
}

// It takes the server's whole patience, which the other tests fill.
const slow = await dial(shared, 'GET /health HTTP/1.1\r\nHost: x\r\nX-Slow: ');
const drip = setInterval(() => slow.socket.write('a'), 200).unref();

test('without the key, only health answers', async () => {
  for (const headers of [{}, { 'X-API-Key': '' }, { 'X-API-Key': KEY.slice(0, -1) },
    { 'X-API-Key': `${KEY}0` }, { Authorization: 'Bearer x' }]) {
    for (const [method, target] of [['POST', '/sandboxes'], ['GET', '/v2/sandboxes'],
      ['GET', '/metrics'], ['GET', '/snapshots'], ['DELETE', '/sandboxes/x']]) {
      const { status, json } = await shared.request(method, target, undefined, headers);
      assert.deepEqual([status, json.code], [401, 401]);
    }
  }
  assert.deepEqual(await shared.list(), []);

  const health = await shared.request('GET', '/health', undefined, {});
  assert.equal(health.status, 200);
  assert.match(health.headers.get('x-request-id'), /^[0-9a-f]{32}$/);
});

test('a token opens its own sandbox, and nothing else', async () => {
  const [mine, other] = [await create(shared), await create(shared)];
  const probe = async (headers, target = '/health') =>
    (await shared.request('GET', target, undefined, headers)).status;

  assert.match(mine.sandboxId, /^api-0-[0-9a-f]{20}$/);
  assert.equal(await probe(inside(mine)), 204);
  for (const token of [other.envdAccessToken, mine.trafficAccessToken, KEY, '']) {
    assert.equal(await probe(inside({ ...mine, envdAccessToken: token })), 401);
  }
  assert.equal(await probe({ 'E2b-Sandbox-Id': mine.sandboxId, 'X-API-Key': KEY }), 401);
  assert.equal(await probe({ 'X-API-Key': mine.envdAccessToken }, '/sandboxes'), 401);
  assert.equal(await probe(inside(mine), `/sandboxes/${other.sandboxId}`), 404);
  assert.equal(await probe(inside(mine, 22)), 501);

  await shared.runsbx('run', 'by-hand', '--detach');
  assert.equal(await probe(inside({ ...mine, sandboxId: 'by-hand' })), 502);
  assert.equal((await shared.request('DELETE', '/sandboxes/by-hand')).status, 404);
});

test('a bad request is told what is wrong with it', async () => {
  const before = await shared.list();
  for (const [body, status, message] of [
    ['{"timeout":', 400, /not JSON/],
    ['[]', 400, /must be a JSON object/],
    [Buffer.from('{"a":"\xff"}', 'latin1'), 400, /not JSON/],
    ['['.repeat(100_000), 400, /depth/],
    [{ envVars: { A: 'a\0b' } }, 400, /NUL/],
    [{ templateID: 7 }, 400, /templateID must be a string/],
    [{ timeout: -1 }, 400, /timeout must be a whole number/],
    [{ timeout: 1e300 }, 400, /timeout must be a whole number/],
    [{ timeout: 86_401 }, 400, /86400 seconds/],
    [{ autoPause: 'yes' }, 400, /true or false/],
    [{ metadata: { a: 1 } }, 400, /'a' in metadata must be a string/],
    ...['', 'A=B', 'RUNSBX_*', '--share', 'A\nshare'].map((name) =>
      [{ envVars: { [name]: 'x' } }, 400, /not a variable's name/]),
    ...['a,b', '!*', '--x y', '10.0.0.0/33'].map((item) =>
      [{ network: { allowOut: [item] } }, 400, /not an address/]),
    [{ network: { denyOut: ['a.test'] } }, 400, /is a name/],
    [{ network: { denyOut: 'all' } }, 400, /array of strings/],
    [{ network: { allowOut: Array(10_000).fill('192.0.2.1') } }, 413, /60000 bytes/],
    [{ envVars: { A: 'x'.repeat(200_000) } }, 413, /envVars is over the limit/],
    [{ metadata: { a: 'x'.repeat(70_000) } }, 413, /metadata is over the limit/],
    [{ a: Array(200_000).fill(0) }, 413, /131072 values/],
    [' '.repeat(5 << 20), 413, /4194304 bytes/],
    [Readable.from(Array(80).fill(Buffer.alloc(65536, ' '))), 413, /4194304 bytes/],
    [{ network: { egressProxy: { address: 'proxy.test:1' } } }, 501, /egressProxy/],
    [{ network: { rules: { 'a.test': [{}] } } }, 501, /--secret/],
    [{ volumeMounts: [{ name: 'a', path: '/a' }] }, 501, /volumeMounts/],
    [{ autoPauseMemory: false }, 501, /keeps its memory/],
  ]) {
    const { json } = await shared.request('POST', '/sandboxes', body);
    assert.equal(json.code, status, json.message);
    assert.match(json.message, message);
  }
  assert.deepEqual(await shared.list(), before);

  for (const [target, status] of [['/nowhere', 404], ['/sandboxes/..%2F..', 404],
    ['/sandboxes/%1b%ff%0a', 404], ['/sandboxes/x/pause', 405], ['/sandboxes%00x', 400],
    ['/sandboxes/x', 404],
    ...['limit=0', 'order=up', 'state=x', 'nextToken=x', 'startedAfter=now', 'metadata=a',
      'template=%00'].map((query) => [`/v2/sandboxes?${query}`, 400])]) {
    assert.equal((await shared.request('GET', target)).json.code, status, target);
  }
  await until(() => shared.log.includes('/sandboxes/\\x1b\\xff\\n'));
});

test('a body whose end is in doubt smuggles no request', async () => {
  const head = `GET /snapshots HTTP/1.1\r\nHost: x\r\nX-API-Key: ${KEY}\r\n`;
  for (const framing of [
    'Content-Length: 0\r\nContent-Length: 33\r\n\r\n',
    'Content-Length: 38\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n',
    'Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n',
  ]) {
    const { reply } = await dial(shared, `${head}\r\n${head}${framing}GET /health HTTP/1.1\r\nHost: x\r\n\r\n`);
    assert.deepEqual((await reply).match(/(?<=HTTP\/1.1 )\d+/g), ['200', '400'], framing);
  }
});

test('what is too large is refused unread', async () => {
  const head = `POST /sandboxes HTTP/1.1\r\nHost: x\r\nX-API-Key: ${KEY}\r\n`;
  const reply = async (text) => (await dial(shared, text)).reply;

  assert.match(await reply(`${head}Content-Length: 10000000000\r\n\r\n`), /^HTTP\/1.1 413 /);
  assert.match(await reply(`${head}Content-Length: 5000000\r\nExpect: 100-continue\r\n\r\n`), /^HTTP\/1.1 413 /);
  assert.match(await reply(`${head}Content-Length: x\r\n\r\n`), /^HTTP\/1.1 400 /);
  // The rest of these headers is never read, so a reset may overtake the reply.
  assert.match(await reply(`${head}X-Long: ${'a'.repeat(70_000)}\r\n\r\n`), /^(HTTP\/1.1 431 |$)/);

  const before = await shared.list();
  const cut = await dial(shared, `${head}Content-Length: 100\r\n\r\n{}`);
  cut.socket.end();
  await cut.reply;
  assert.deepEqual(await shared.list(), before);
});

test('the limits refuse clearly, and make room again', async (context) => {
  const server = await own(context).start(['--max-sandboxes=2', '--max-snapshots=1']);
  const replies = await Promise.all(Array.from({ length: 6 }, () => server.request('POST', '/sandboxes', {})));
  assert.deepEqual(replies.map(({ status }) => status).sort(), [201, 201, 429, 429, 429, 429]);
  await assert.rejects(Sandbox.create(), { name: 'RateLimitError', message: /--max-sandboxes/ });

  const [{ id }] = await server.list();
  assert.match((await Sandbox.fork(id))[0].message, /--max-sandboxes/);
  await Sandbox.createSnapshot(id);
  await assert.rejects(Sandbox.createSnapshot(id), /--max-snapshots/);
  await Sandbox.kill(id);
  await create(server);

  const { text } = await server.request('GET', '/metrics', undefined, { Authorization: `Bearer ${KEY}` });
  for (const line of ['runsbx_sandboxes{state="running"} 2', 'runsbx_sandboxes_created_total 3',
    'runsbx_sandboxes_ended_total{cause="kill"} 1', 'runsbx_sandboxes_limit 2']) {
    assert.ok(text.split('\n').includes(line), line);
  }
  assert.match(text, /^runsbx_requests_total{.*route="\/v2\/sandboxes",status="429"} 1$/m);
});

test('rates and connections are limited', async (context) => {
  const server = await own(context).start(['--max-rate=1', '--max-connections=4']);
  const head = `GET /sandboxes HTTP/1.1\r\nHost: x\r\nX-API-Key: ${KEY}\r\n`;
  const ask = async () => (await dial(server, `${head}Connection: close\r\n\r\n`)).reply;
  await until(async () => /^HTTP\S+ 429 .*Retry-After: 1.*--max-rate/s.test(await ask()));

  // No more than half are kept for another request.
  const pool = [];
  for (let count = 0; count < 8; count++) {
    pool.push(await dial(server, `${head}\r\n`));
    await once(pool.at(-1).socket, 'data');
  }
  await until(async () => /^HTTP\S+ 200 /.test(await ask()));
  await until(() => pool.filter(({ socket }) => !socket.destroyed).length <= 2);
  for (const { socket } of pool) socket.destroy();

  // Those whose bodies are awaited keep their places.
  const clients = [];
  while (!/^HTTP\S+ 503 .*--max-connections/s.test(await ask()) || clients.length < 4) {
    assert.ok(clients.length < 50);
    clients.push(await dial(server, `${head}Content-Length: 1\r\n\r\n`));
  }
  assert.equal((await server.request('GET', '/health')).status, 200);
  for (const { socket } of clients) socket.destroy();
  await until(async () => /^HTTP\S+ 200 /.test(await ask()));

  // Those that show no key give way, the oldest first, while the rest are still waited for.
  const strangers = await Promise.all([1, 2, 3, 4, 5, 6].map(() => dial(server, '')));
  await until(async () => /^HTTP\S+ 200 /.test(await ask()));
  assert.ok(strangers.some(({ socket }) => !socket.destroyed));
  for (const { socket } of strangers) socket.destroy();
});

test('a restart loses no sandbox', async (context) => {
  const server = await own(context).start();
  const kept = await Sandbox.create({ metadata: { a: 'b' }, network: { denyOut: ['192.0.2.0/24'] } });
  const [paused, gone] = [await Sandbox.create(), await Sandbox.create()];
  await paused.pause();
  const snapshot = await kept.createSnapshot({ name: 'kept' });
  const before = [await kept.getInfo(), await paused.getInfo()];

  assert.match((await server.runsbx('serve', '--listen', '0')).stderr, /another runsbx serve/);
  for (const signal of ['SIGKILL', 'SIGTERM']) {
    assert.equal(await server.stop(signal), signal === 'SIGTERM' ? 0 : null);
    await server.runsbx('delete', '--force', gone.sandboxId);
    await server.start();
    assert.deepEqual([await kept.getInfo(), await paused.getInfo()], before);
    assert.deepEqual([await kept.isRunning(), await gone.isRunning()], [true, false]);
    assert.deepEqual(await Sandbox.listSnapshots().nextItems(), [snapshot]);
  }
  await kept.setTimeout(0);
  await until(async () => (await server.list()).length === 0);
  assert.equal(await (await Sandbox.connect(paused.sandboxId)).isRunning(), true);
});

test('a sandbox keeps its --user until it wakes under another template', async (context) => {
  const server = await own(context).start(['--user=4321']);
  const sandbox = await Sandbox.create();
  const asRoot = () => sandbox.commands.run('id -u', { user: 'root' });
  await server.stop();
  await server.start([]);
  await assert.rejects(asRoot(), /runs everything as 4321/);

  await sandbox.pause();
  await server.stop();
  await server.start(['--user=1234']);
  await sandbox.connect();
  await assert.rejects(asRoot(), /runs everything as 1234/);
});

test('SIGTERM cuts a stream, and its command goes on', async (context) => {
  const server = await own(context).start();
  const sandbox = await Sandbox.create();
  const command = await sandbox.commands.run('read -r line; echo $line >/tmp/f', { background: true, stdin: true });
  const cut = assert.rejects(command.wait());
  assert.equal(await server.stop(), 0);
  await cut;
  await server.start();
  await sandbox.commands.sendStdin(command.pid, 'later\n');
  await until(async () => await sandbox.files.read('/tmp/f').catch(() => '') === 'later\n');
});

test('with no server, a sandbox still ends', async (context) => {
  const server = await own(context).start(['--timeout', '3']);
  await create(server);
  await server.stop('SIGKILL');
  await until(async () => (await server.list()).length === 0);
});

test('files of version 1 are read, and others left alone', async (context) => {
  const server = own(context);
  const [id, snapshot] = ['v1-0123456789abcdef0123', 'v1-fedcba9876543210fedc'];
  await server.runsbx('run', id, '--detach');
  fs.cpSync(path.join(SOURCE, 'test/clients/fixtures'), path.join(server.state, 'serve.d'), { recursive: true });
  await server.runsbx('exec', id, 'sh', '-c', 'echo kept >/tmp/f');
  await server.runsbx('tar', id, '--file', `state/serve.d/${snapshot}.tar`);
  const later = server.write('state/serve.d/later.sandbox', '{"version": 99}');
  server.write('state/serve.d/broken.sandbox', '{"version": 1, "access_token": ""}');
  await server.start();

  const info = await Sandbox.getInfo(id);
  assert.deepEqual([info.metadata, info.network.allowOut, info.endAt.toISOString(), info.lifecycle],
    [{ job: '42' }, ['example.com'], '2200-01-01T00:00:00.000Z', { onTimeout: 'pause', autoResume: true }]);
  const headers = inside({ sandboxId: id, envdAccessToken: 'a'.repeat(32) });
  assert.equal((await server.request('GET', '/health', undefined, headers)).status, 204);

  const { sandboxId } = await Sandbox.create('first');
  assert.equal((await server.runsbx('exec', sandboxId, 'sh', '-c', 'echo $A $(cat /tmp/f)')).stdout, '1 kept\n');
  await until(() => /broken.sandbox is damaged.*later.sandbox is of version 99/s.test(server.log));
  assert.ok(fs.existsSync(later));
});

test('TLS is served, and no guest sees a key', async (context) => {
  const server = own(context);
  execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256',
    '-nodes', '-subj', '/CN=test', '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', 'tls.key',
    '-out', 'tls.crt'], { cwd: server.folder, stdio: 'ignore' });
  server.write('api[1].key', `\ufeff${KEY} \r\n`);
  fs.symlinkSync('api[1].key', path.join(server.folder, 'link'));
  server.env.RUNSBX_API_KEY = 'another-key-that-is-not-used';
  await server.start(['--api-key-file=link', '--tls-cert=tls.crt', '--tls-key=tls.key', '--show=.', '-e', 'RUNSBX_*']);

  const ca = fs.readFileSync(path.join(server.folder, 'tls.crt'));
  const request = https.request(`${server.url}/sandboxes`, { method: 'POST', ca, headers: { 'X-API-Key': KEY } });
  const [reply] = await once(request.end(), 'response');
  const { sandboxID } = JSON.parse(Buffer.concat(await reply.toArray()));
  const { stdout } = await server.runsbx('exec', sandboxID, 'sh', '-c', 'ls; cat link; env | grep -o "^RUNSBX_[A-Z]*" | sort');
  assert.equal(stdout, 'tls.crt\nRUNSBX_CACHE\nRUNSBX_STATE\n');
  assert.doesNotMatch(await (await dial(server, 'GET /health HTTP/1.0\r\n\r\n')).reply, /HTTP/);
});

test('root is told what its guests can read', { skip: process.geteuid() !== 0 && 'it needs root' }, async () => {
  await until(() => shared.log.includes("template base lets guests read the host's files as root"));
});

test('a server that would be unsafe or useless does not start', async (context) => {
  const server = own(context);
  server.write('typo.policy', 'memroy = 1G\n');
  for (const [flags, message, key = KEY] of [
    [[], /needs a key/, ''],
    [[], /16 to 1024 characters/, 'short'],
    [['--listen', new URL(shared.url).host], /cannot listen on 127.0.0.1:/],
    [['--listen', 'example.com:80'], /--listen takes/],
    [['--tls-key=typo.policy'], /go together/],
    [['--tls-key=typo.policy', '--tls-cert=typo.policy'], /cannot serve TLS/],
    [['--replica', 'a.b'], /--replica takes/],
    [['--template', 'a=typo.policy'], /typo.policy:1: unknown name/],
    [['--template', 'a=,absent'], /template a: .*absent/],
    [['--template', 'a=', '--template', 'a='], /two templates/],
    [['--keep', 'out'], /--keep is for one run/],
    [['--narrow-net', '!*'], /would bind nobody/],
    [['--audit', '/dev/stdout'], /name a file/],
  ]) {
    server.env.RUNSBX_API_KEY = key;
    const { status, stdout, stderr } = await server.runsbx('serve', '--listen', '0', ...flags);
    assert.deepEqual([status, stdout], [125, ''], stderr);
    assert.match(stderr, message);
  }
});

test('a client that never finishes its headers is cut off', { timeout: 60_000 }, async () => {
  assert.equal(await slow.reply, '');
  clearInterval(drip);
});
