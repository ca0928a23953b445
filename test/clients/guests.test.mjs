// Commands and files under unusual templates, and with a guest that lies.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { after, test } from 'node:test';
import { frame, stream, unary } from './connect.mjs';
import { load, Server, until } from './kit.mjs';

const { Sandbox } = load('e2b');
const server = new Server();
after(() => server.close());

// An image with no library, no user and no /etc.
const image = path.join(server.folder, 'image');
fs.mkdirSync(path.join(image, 'bin'), { recursive: true, mode: 0o755 });
fs.copyFileSync('/bin/busybox', path.join(image, 'bin/busybox'));
const SECRET = 'made-up-secret-value';
const policies = {
  bare: `rootfs = ${image}`,
  frozen: `rootfs = ${image}\nread-only = true`,
  fixed: 'user = 4321\nworkdir = /tmp\nplatform = ptrace',
  guarded: `max-output = 100K\nsecret = TOKEN=file:${server.write('token', SECRET)}@example.test`,
};
await server.start(Object.entries(policies)
  .flatMap(([name, text]) => ['--template', `${name}=${server.write(`${name}.policy`, text)}`]));

async function collect(sandbox, method, message, headers) {
  const messages = [];
  for await (const each of await stream(server, sandbox, `/process.Process/${method}`, frame(message), headers)) {
    messages.push(each);
  }
  return messages;
}

async function busybox(sandbox, script) {
  const messages = await collect(sandbox, 'Start', { process: { cmd: '/bin/busybox', args: ['sh', '-c', script] } });
  return messages.map(({ event }) => atob(event?.data?.stdout ?? '')).join('');
}

test('an image with nothing in it gets its user and their home', async () => {
  const sandbox = await Sandbox.create('bare');
  await sandbox.files.write('note', 'text\n');
  assert.equal(await busybox(sandbox, 'whoami; pwd; cat note'), 'user\n/home/user\ntext\n');
  assert.equal((await sandbox.files.getInfo('/etc/passwd', { user: 'root' })).owner, '0');
  await assert.rejects(sandbox.commands.run('true'), /cannot run \/bin\/bash: No such file/);
  assert.deepEqual(fs.readdirSync(image), ['bin']);
});

test('a read-only sandbox runs commands, and refuses writes', async () => {
  const sandbox = await Sandbox.create('frozen');
  assert.equal(await busybox(sandbox, 'echo $USER $HOME; pwd; test $(id -u) != 0 && echo ordinary'), 'user /\n/\nordinary\n');
  assert.deepEqual((await sandbox.files.list('/bin')).map(({ name }) => name), ['busybox']);
  await assert.rejects(sandbox.files.write('/note', '', { user: 'root' }), /Read-only file system/);
});

test('a template that names a user allows no other', async () => {
  const sandbox = await Sandbox.create('fixed');
  assert.equal((await sandbox.commands.run('id -u; pwd')).stdout, '4321\n/tmp\n');
  assert.equal((await sandbox.files.write('in-sandbox', '')).path, '/tmp/in-sandbox');
  await assert.rejects(sandbox.commands.run('true', { user: 'root' }), /runs everything as 4321/);
  await assert.rejects(sandbox.files.read('/etc/passwd', { user: 'root' }), /runs everything as 4321/);
});

test('a command holds no secret, and keeps to --max-output', async () => {
  const { commands } = await Sandbox.create('guarded');
  await assert.rejects(commands.run(`echo ${SECRET}`), /keeps secrets/);
  await assert.rejects(commands.run('true', { envs: { COPY: SECRET } }), /keeps secrets/);
  assert.equal((await commands.run('head -c 100K /dev/zero')).stdout.length, 100 << 10);
  await assert.rejects(commands.run('head -c 101K /dev/zero; sleep 600'), /--max-output/);
  assert.deepEqual(await commands.list(), []);
});

// It listens as the keeper of its own process, and answers with the file `lie`.
const LIAR = `
import os, socket
listener = socket.socket(socket.AF_UNIX)
listener.bind(f'\\0runsbx/process/{os.getpid()}')
listener.listen()
print(os.getpid(), flush=True)
kept = []
while True:
    client = listener.accept()[0]
    kept.append(client)
    try:
        client.recv(8)
        client.sendall(open('lie', 'rb').read())
    except OSError:
        pass`;

// As in tools/agent/wire.h.
const [FAILED, DONE, EVENT, STARTED, STDOUT, EXITED, PROCESS] = [1, 2, 6, 7, 8, 11, 12];
const u32 = (...numbers) => Buffer.from(Uint32Array.from(numbers).buffer);
function wire(type, ...fields) {
  const body = Buffer.concat(fields.map((field) => (typeof field === 'number' ? u32(field) : Buffer.from(field, 'latin1'))));
  return Buffer.concat([u32(type, body.length), body]);
}

test('a guest that lies as a keeper gets errors, and nothing else', async () => {
  const sandbox = await Sandbox.create();
  await sandbox.files.write('liar.py', LIAR);
  const liar = await sandbox.commands.run('/usr/bin/python3 liar.py; true', { background: true });
  const pid = Number(await until(() => liar.stdout));
  const lie = (...frames) => sandbox.files.write('lie', new Blob(frames));
  const started = wire(STARTED, pid);
  const EHOSTDOWN = 112;

  for (const frames of [
    [wire(STARTED, 0)], [wire(STARTED, pid + 1)], [wire(STARTED, pid, 0)], [wire(DONE)], [wire(99)],
    [wire(FAILED, 0, 'x\0')], [wire(FAILED, 0x80000000, 'x\0')], [wire(FAILED, 2, 'unended')],
    [started, started], [started, wire(STDOUT)], [started, wire(STDOUT, 'x'.repeat(100_000))],
    [started, wire(EXITED, 0)], [started, wire(EXITED, 0x137f, 0)], [started, wire(EVENT, 1, 'x\0')],
    [started, u32(STDOUT, 0xffffffff)],
  ]) {
    await lie(...frames);
    const messages = await collect(sandbox, 'Connect', { process: { pid } });
    assert.equal(messages.at(-1).error.code, 'internal', frames.at(-1).toString('hex', 0, 24));
    assert.ok(messages.every(({ event }) => !event?.data && !event?.end));
  }

  await lie(wire(FAILED, EHOSTDOWN, '\x1b[2J\xff\0'));
  assert.deepEqual(await collect(sandbox, 'Connect', { process: { pid } }),
    [{ error: { code: 'internal', message: '\\x1b[2J\\xff' } }]);
  await lie(u32(STARTED, 4));
  assert.equal((await collect(sandbox, 'Connect', { process: { pid } }, { 'Connect-Timeout-Ms': '100' }))[0].error.code,
    'deadline_exceeded');

  const list = async () => (await unary(server, sandbox, '/process.Process/List', {})).json;
  await lie(wire(PROCESS, pid, '\xff\0"\0', 1, '\xfe=\xfd\0\n\0\xc3\0'));
  assert.deepEqual((await list()).processes.find((each) => each.pid === pid),
    { pid, tag: '\ufffd', config: { cmd: '\n', args: ['\ufffd'], envs: { '\ufffd': '\ufffd' }, cwd: '"' } });
  for (const fields of [[0xffffffff, 'a=\0'], [1, 'no value\0word\0'], [0], [0, '\0'.repeat(200_000)]]) {
    await lie(wire(PROCESS, pid, '\0\0', ...fields));
    assert.match((await list()).message, /malformed/);
  }
  assert.equal((await sandbox.commands.run('echo fine')).stdout, 'fine\n');
});

test('a command that kills its keeper ends the stream with an error', async () => {
  const sandbox = await Sandbox.create();
  await assert.rejects(sandbox.commands.run('kill -9 $PPID'), /runsbx-inside was ended/);
  assert.equal(await sandbox.isRunning(), true);
});
