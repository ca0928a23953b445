// Commands and terminals in a sandbox, through the unmodified SDK.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { after, test } from 'node:test';
import { frame, stream, unary } from './connect.mjs';
import { ONE_SERVER, inside, load, startServer, until } from './kit.mjs';

const { AuthenticationError, CommandExitError, InvalidArgumentError, NotFoundError, Sandbox,
  TimeoutError } = load('e2b');
const server = await startServer(['--audit', 'audit.jsonl', '--audit-io', '1K']);
after(() => server.close());
const sandbox = await Sandbox.create({ envs: { SHARED: 'of the sandbox', SHELL: '/bin/ash' } });
const { commands, pty } = sandbox;

// The host's own profile for root may be slow, or may speak.
const AS_ROOT = { user: 'root', envs: { HOME: '/tmp' } };

const pids = async () => (await commands.list()).map(({ pid }) => pid);
const start = (words, more = {}) => frame({ process: { cmd: words[0], args: words.slice(1) }, ...more });
const call = (method, body) => unary(server, sandbox, `/process.Process/${method}`, body);
const open = (method, body, headers) => stream(server, sandbox, `/process.Process/${method}`, body, headers);

test('a throw-away sandbox runs a command as user, in /home/user', async () => {
  const once = await Sandbox.create();
  const result = await once.commands.run('id -un; pwd; echo $HOME $USER; touch x; echo é >&2');
  assert.deepEqual([result.exitCode, result.stdout, result.stderr],
    [0, 'user\n/home/user\n/home/user user\n', 'é\n']);
  await once.kill();
  await assert.rejects(once.commands.run('true'), /not running|not found/);
});

test('the user, the folder and the variables are the request\'s', async () => {
  const run = async (command, options) => (await commands.run(command, options)).stdout;
  assert.equal(await run('id -u; echo $USER', AS_ROOT), '0\nroot\n');
  assert.equal(await run('mkdir -p a/b; echo $SHARED $SHELL'), 'of the sandbox /bin/ash\n');
  assert.equal(await run('pwd', { cwd: 'a' }), '/home/user/a\n');
  assert.equal(await run('pwd', { cwd: '~/a/b' }), '/home/user/a/b\n');
  assert.equal(await run('printenv SHARED HOME', { envs: { SHARED: '"$x\n=', HOME: '/tmp' } }), '"$x\n=\n/tmp\n');
  await assert.rejects(run('true', { user: 'nobody-here' }), AuthenticationError);
  await assert.rejects(run('true', { cwd: '/none' }),
    (error) => error instanceof InvalidArgumentError && /cannot enter \/none/.test(error.message));
});

test('a failure has its status and its output', async () => {
  await assert.rejects(commands.run('echo out; exit 3'), (error) => error instanceof CommandExitError
    && error.exitCode === 3 && error.stdout === 'out\n' && error.error === 'exit status 3');
});

test('output is whole and in order, also for a slow reader', async () => {
  const { stdout } = await commands.run('seq 400000', { onStdout: () => new Promise(setImmediate) });
  assert.equal(stdout, Array.from({ length: 400000 }, (_, i) => `${i + 1}\n`).join(''));
});

test('a command waits for a client that does not read', async () => {
  const flood = `
import os, select
sent = 0
while sent < 256 << 20 and select.select([], [1], [], 0.2)[1]:
    sent += os.write(1, bytes(4096))
open('/tmp/flooded', 'w').write(str(sent))`;
  const events = await open('Start', start(['/usr/bin/python3', '-c', flood]));
  await events.next();
  const sent = await until(() => sandbox.files.read('/tmp/flooded').catch(() => ''));
  assert.ok(Number(sent) < 64 << 20, sent);
  await events.return();
  await until(async () => (await pids()).length === 0);
});

test('input arrives, and can be closed', async () => {
  const data = 'line\n'.repeat(100_000);
  const cat = await commands.run('cat', { background: true, stdin: true });
  await cat.sendStdin('');
  await cat.sendStdin(data);
  await cat.closeStdin();
  assert.equal((await cat.wait()).stdout, data);

  const deaf = await commands.run('sleep 600', { background: true });
  await assert.rejects(commands.sendStdin(deaf.pid, 'x'), /started without one/);
  await deaf.kill();
});

test('a command is listed, found by others and killed with its children', async () => {
  const command = 'sleep 601; true';
  const handle = await commands.run(command, { background: true, cwd: '/tmp', ...AS_ROOT });
  assert.deepEqual(await commands.list(),
    [{ pid: handle.pid, cmd: '/bin/bash', args: ['-l', '-c', command], envs: { HOME: '/tmp', SHELL: '/bin/ash' }, cwd: '/tmp' }]);
  const second = await commands.connect(handle.pid);
  assert.equal(await handle.kill(), true);
  assert.deepEqual(await pids(), []);
  for (const each of [handle, second]) {
    await assert.rejects(each.wait(), { exitCode: -1, error: 'signal: killed' });
  }
  assert.equal(await handle.kill(), false);
  await assert.rejects(commands.connect(handle.pid), NotFoundError);
  await until(async () => (await commands.run('pgrep -cx sleep || true')).stdout === '0\n');
});

test('a keeper does not show the words of its command', async () => {
  const handle = await commands.run('exec sleep 602', { background: true });
  await until(async () => (await commands.run('pgrep -f "sleep 60[2]" || true')).stdout === `${handle.pid}\n`);
  await handle.kill();
});

test('a command is killed when its time runs out, with or without a client', async () => {
  await assert.rejects(commands.run('sleep 600', { timeoutMs: 200 }), TimeoutError);
  const events = await open('Start', start(['sleep', '600']), { 'Connect-Timeout-Ms': '300' });
  await events.next();
  await events.return();
  await until(async () => (await pids()).length === 0);
});

test('what a command leaves in the background goes on, and may write', async () => {
  await commands.run('mkfifo go; (read _ <go; echo late && touch survived) &');
  await commands.run('echo >go');
  await until(() => sandbox.files.exists('survived'));
});

test('a background command and its output outlast the server', ONE_SERVER, async () => {
  const handle = await commands.run('mkfifo wake; echo up; read _ <wake; echo meanwhile; touch said; cat',
    { background: true, stdin: true, timeoutMs: 0 });
  await until(() => handle.stdout === 'up\n');
  await server.stop('SIGKILL');
  await server.runsbx('exec', sandbox.sandboxId, '--user', 'user', '-w', '/home/user', 'sh', '-c',
    'echo >wake; until test -e said; do sleep 0.01; done');
  await server.start();
  assert.deepEqual(await until(() => pids().catch(() => null)), [handle.pid]);
  const again = await commands.connect(handle.pid);
  await commands.sendStdin(handle.pid, 'after\n');
  await commands.closeStdin(handle.pid);
  assert.equal((await again.wait()).stdout, 'meanwhile\nafter\n');
});

test('a fork has the commands and their terminals, attached or not', async () => {
  const parent = await Sandbox.create();
  const handle = await parent.commands.run('echo up; read _; echo meanwhile; touch said; cat',
    { background: true, stdin: true });
  const shell = await parent.pty.create({ cols: 90, rows: 20, onData: () => {} });
  await until(() => handle.stdout === 'up\n');
  await parent.commands.connect(handle.pid);
  const [child] = await parent.fork();
  await parent.kill();

  await child.commands.sendStdin(handle.pid, '\n');
  await until(() => child.files.exists('said'));
  const again = await child.commands.connect(handle.pid);
  await child.commands.sendStdin(handle.pid, 'after\n');
  await child.commands.closeStdin(handle.pid);
  assert.equal((await again.wait()).stdout, 'meanwhile\nafter\n');
  const terminal = await child.pty.connect(shell.pid, { onData: () => {} });
  await child.pty.sendInput(shell.pid, Buffer.from('exit 7\n'));
  await assert.rejects(terminal.wait(), { exitCode: 7 });
  await child.kill();
});

test('a terminal has its size, its keys and its job control', async () => {
  let screen = '';
  const onData = (data) => { screen += Buffer.from(data); };
  const shell = await pty.create({ cols: 90, rows: 20, onData });
  const type = async (text, expected) => {
    await pty.sendInput(shell.pid, Buffer.from(text));
    await until(() => expected.test(screen), String(expected));
  };
  await type('stty size; echo $TERM\n', /20 90\r\nxterm-256color/);
  await pty.resize(shell.pid, { cols: 120, rows: 40 });
  await shell.disconnect();
  const again = await pty.connect(shell.pid, { onData });
  await type('stty size; sh -c \'echo in$((1+1)); exec sleep 600\'\n', /40 120\r\nin2/);
  await type('\x03', /\^C/);
  await type('exit $?\n', /exit/);
  await assert.rejects(again.wait(), { exitCode: 130 });
});

test('tags, SIGTERM, keep-alives and a stream of input', async () => {
  const events = await open('Start', start(['cat'], { tag: 'kitten' }), { 'Keepalive-Ping-Interval': '1' });
  const process = { tag: 'kitten' };
  const next = async () => (await events.next()).value.event;
  const nextNews = async () => { for (;;) { const event = await next(); if (!event.keepalive) return event; } };
  await next();
  assert.deepEqual(await next(), { keepalive: {} });
  const input = await open('StreamInput', Buffer.concat(
    [{ start: { process } }, { keepalive: {} }, { data: { input: { stdin: '-_8' } } }].map(frame)));
  assert.deepEqual([(await input.next()).value, (await input.next()).value], [{}, {}]);
  assert.deepEqual(await nextNews(), { data: { stdout: '+/8=' } });
  assert.equal((await call('Update', { process, pty: { size: { cols: 1 } } })).json.code, 'invalid_argument');
  assert.deepEqual((await call('SendSignal', { process, signal: 'SIGNAL_SIGTERM' })).json, {});
  assert.equal((await nextNews()).end.status, 'signal: terminated');
  assert.equal((await call('CloseStdin', { process })).json.code, 'not_found');
});

test('one user in the sandbox cannot reach the keeper of another', async () => {
  const secret = await commands.run('sleep 603', { background: true, ...AS_ROOT });
  const describe = `/usr/bin/python3 -c "
import socket, struct
keeper = socket.socket(socket.AF_UNIX)
keeper.connect('\\0runsbx/process/${secret.pid}')
try:
    keeper.send(struct.pack('II', 14, 0))
    print(b'sleep 603' in keeper.recv(4096))
except ConnectionError:
    print(False)"`;
  assert.equal((await commands.run(describe, AS_ROOT)).stdout, 'True\n');
  assert.equal((await commands.run(describe)).stdout, 'False\n');
  await secret.kill();
});

test('the audit log ties a request to what it ran', async () => {
  const reply = await fetch(`${server.url}/process.Process/Start`,
    { method: 'POST', headers: inside(sandbox), body: start(['sh', '-c', 'echo audited; : >/tmp/audited']) });
  await reply.arrayBuffer();
  const records = await until(() => {
    const own = fs.readFileSync(path.join(server.folder, 'audit.jsonl'), 'utf8').split('\n').slice(0, -1)
      .map((line) => JSON.parse(line)).filter(({ labels }) => labels?.request === reply.headers.get('x-request-id'));
    return own.some(({ event }) => event === 'result') && own;
  });
  assert.ok(records.some(({ event, args }) => event === 'exec' && args?.[0] === 'sh'));
  assert.ok(records.some((record) => record.path === '/tmp/audited'));
  assert.ok(records.some(({ event, data }) => event === 'stdout' && data === 'audited\n'));
});

test('malformed requests get clear errors, and start nothing', async () => {
  const whole = start(['true']);
  const header = (length) => Buffer.from([0, length >>> 24, length >>> 16, length >>> 8, length]);
  for (const [body, expected, headers] of [
    [Buffer.alloc(0), /no message/],
    [whole.subarray(0, 3), /not a stream/],
    [whole.subarray(0, 20), /cut short/],
    [header(0xffffffff), /over the limit/],
    [Buffer.concat([header(2), Buffer.from('[]')]), /JSON object/],
    [frame({}), /'cmd' must be given/],
    [frame({ process: 'ls' }), /'process' must be an object/],
    [frame({ process: { cmd: 'ls', args: [1] } }), /array of strings/],
    [frame({ process: { cmd: 'ls', envs: { 'A=B': 'c' } } }), /without '='/],
    [start(['ls'], { pty: { size: { cols: 65536 } } }), /'cols' must be a whole number from 0 to 65535/],
    [start(['/no/program']), /cannot run \/no\/program: No such file/],
    [start(['true', 'x'.repeat(200_000)]), /too long/],
    [whole, /Connect-Timeout-Ms/, { 'Connect-Timeout-Ms': '-1' }],
  ]) {
    const { error } = (await (await open('Start', body, headers)).next()).value;
    assert.match(error.message, expected);
    assert.equal(error.code, 'invalid_argument', error.message);
  }
  for (const [method, body, expected] of [
    ['SendInput', { input: { stdin: '' } }, /with a pid or a tag/],
    ['SendInput', { process: { pid: -1 }, input: { stdin: '' } }, /'pid' must be a whole number/],
    ['SendInput', { process: { pid: 1 }, input: { stdin: '!' } }, /base64/],
    ['SendInput', { process: { pid: 1 } }, /either stdin or pty/],
    ['SendSignal', { process: { pid: 1 }, signal: 2 }, /SIGNAL_SIGTERM or/],
  ]) {
    const { status, json } = await call(method, body);
    assert.deepEqual([status, json.code], [400, 'invalid_argument']);
    assert.match(json.message, expected);
  }
  assert.deepEqual(await pids(), []);
});

test('a stream tells of the end of its sandbox', async () => {
  const doomed = await Sandbox.create();
  const handle = await doomed.commands.run('sleep 600', { background: true });
  await doomed.kill();
  await assert.rejects(handle.wait(), (error) => error instanceof TimeoutError || error.exitCode === -1);
});
