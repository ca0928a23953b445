// runsbx mcp, through the official SDK and, for what that would never send, through raw lines.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { after, test } from 'node:test';
import { load, RUNSBX, Server, until } from './kit.mjs';

const { Client } = load('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = load('@modelcontextprotocol/sdk/client/stdio.js');

const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==';

// Only for its scratch folder and its verbs.
const host = new Server();
const project = path.join(host.folder, 'project');
const env = { ...host.env, PATH: '/usr/bin:/bin' };
const inProject = (name) => path.join(project, name);
fs.mkdirSync(inProject('shared'), { recursive: true });
fs.writeFileSync(inProject('notes.txt'), 'old\n');
fs.mkdirSync(inProject('keys'));
fs.writeFileSync(inProject('keys/private.key'), 'made-up secret\n');

async function connect(...flags) {
  const client = new Client({ name: 'test', version: '1' });
  const transport = new StdioClientTransport({ command: RUNSBX, args: ['mcp', ...flags], cwd: project, env });
  await client.connect(transport);
  const call = (name, args, options) => client.callTool({ name, arguments: args }, undefined, options);
  const textOf = (isError) => async (...words) => {
    const result = await call(...words);
    assert.equal(result.isError, isError, result.content[0].text);
    return result.content[0].text;
  };
  return { client, transport, call, ok: textOf(false), failed: textOf(true) };
}

function startRaw(...flags) {
  const child = spawn(RUNSBX, ['mcp', ...flags], { cwd: project, env });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const closed = once(child, 'close');
  let errors = '';
  child.stderr.on('data', (data) => { errors += data; });
  const send = (line) => child.stdin.write(`${typeof line === 'string' ? line : JSON.stringify(line)}\n`);
  const next = async () => JSON.parse((await lines.next()).value ?? 'null');
  return {
    child, send, next,
    ask: (line) => { send(line); return next(); },
    end: async () => { child.stdin.end(); return { status: (await closed)[0], errors }; },
  };
}

const request = (id, method, params) => ({ jsonrpc: '2.0', id, method, params });
const command = (id, text) => request(id, 'tools/call', { name: 'run_command', arguments: { command: text } });
const isAlive = (pid) => fs.existsSync(`/proc/${pid}/fd/0`);

const { client, call, ok, failed } = await connect('--sandbox-name', 'main', '--share', 'shared',
  '--hide', inProject('keys/private.key'), '-e', 'GIVEN=yes', '--audit', '../audit.jsonl');
const sh = (text) => ok('run_command', { command: text });
after(async () => {
  await client.close();
  await host.close();
});

test('the server describes itself', async () => {
  assert.equal(client.getServerVersion().name, 'runsbx');
  assert.match(client.getInstructions(), /named main.* at once under shared\. It has no network/);
  assert.deepEqual(await client.ping(), {});
  const { tools } = await client.listTools();
  assert.deepEqual(tools.map(({ name, annotations }) => [name, annotations.readOnlyHint]), [
    ['run_command', false], ['run_code', false], ['read_file', true],
    ['write_file', false], ['list_files', true], ['show_diff', true],
  ]);
  assert.deepEqual(tools[3].inputSchema.required, ['path', 'content']);
});

test('commands', async () => {
  assert.equal(await sh('[[ $GIVEN ]] && pwd; cat; echo "[$RUNSBX_API_KEY]"'), `${project}\n[]\n`);
  assert.equal(await sh('true'), '[no output]\n');
  assert.equal(await ok('run_command', { command: 'pwd', cwd: 'shared', timeout: null }), `${project}/shared\n`);
  assert.equal(await failed('run_command', { command: 'printf "a\\377"; echo b >&2; exit 3' }),
    'a\ufffd\n[stderr]\nb\n[exit status 3]\n');
  assert.equal(await failed('run_command', { command: 'kill -9 $$' }), '[killed by signal 9]\n');
  assert.match(await failed('run_command', { command: 'true', cwd: '/no/such' }), /\/no\/such/);
  assert.match(await failed('run_command', { command: 'x'.repeat(200_000) }), /write it to a file/);
  const background = await sh('sleep 600 & echo $!');
  assert.equal(await sh(`kill ${background}`), '[no output]\n');
});

test('a command takes its folder as the other tools take a path, and is never an option', async () => {
  assert.equal(await ok('run_command', { command: 'pwd', cwd: '~' }), await sh('cd; pwd'));
  assert.match(await failed('run_command', { command: 'pwd', cwd: 'notes.txt' }), /notes.txt is not a folder$/);
  assert.match(await failed('run_command', { command: '--version' }), /--version: command not found/);
  assert.equal(await sh(`echo ${'😀'.slice(0, 1)}`), '\ufffd\n');
});

test('long output keeps its start and its end, in whole characters', async () => {
  const [start, cut, end] = (await sh('printf a; printf "é%.0s" {1..50000}; printf z')).split('\n');
  assert.deepEqual([start, cut, end],
    [`a${'é'.repeat(4999)}`, '[80004 bytes left out]', `${'é'.repeat(4999)}z`]);
});

test('code, with pictures', async () => {
  assert.equal(await ok('run_code', { code: 'x = 20; print("a", end=""); "b"' }), "a\n'b'\n");
  assert.equal(await ok('run_code', { code: '6 * 7', language: 'javascript' }), '42\n');
  assert.equal(await ok('run_code', { code: 'class Page:\n  def _repr_html_(_): return "<p>"\nPage()' }), '<p>\n');
  assert.match(await failed('run_code', { code: 'x / 0' }), /^\[error\]\nTraceback[^]*ZeroDivisionError/);
  const { content } = await call('run_code', { code: `for _ in range(12): display({"image/png": "${PIXEL}"}, raw=True)` });
  assert.match(content[0].text, /pictures left out: 2\./);
  assert.deepEqual(content.slice(1), Array(10).fill({ type: 'image', mimeType: 'image/png', data: PIXEL }));
  assert.match(await failed('run_code', { code: 'x', restart: true }), /NameError/);
});

test('a timeout kills a command, and interrupts code', async () => {
  await ok('run_code', { code: 'import time; kept = 1' });
  const [killed, interrupted] = await Promise.all([
    failed('run_command', { command: 'sleep 600', timeout: 1 }),
    failed('run_code', { code: 'time.sleep(600)', timeout: 1 }),
  ]);
  assert.match(killed, /killed after 1 s/);
  assert.match(interrupted, /interrupted after 1 s/);
  assert.equal(await ok('run_code', { code: 'kept' }), '1\n');
});

test('so does a cancellation', async () => {
  const controller = new AbortController();
  const { signal } = controller;
  const hanging = [
    call('run_command', { command: 'sleep 600 & echo $! >shared/pid; wait', timeout: 600 }, { signal }),
    call('run_code', { code: 'kept = 2; open("shared/spins", "w")\nwhile True: pass', timeout: 600 }, { signal }),
  ].map((each) => assert.rejects(each));
  await until(() => fs.existsSync(inProject('shared/spins')) && fs.existsSync(inProject('shared/pid')));
  const pid = await until(() => Number(fs.readFileSync(inProject('shared/pid'), 'utf8')));
  assert.ok(isAlive(pid));
  controller.abort();
  await Promise.all(hanging);
  assert.equal(await ok('run_code', { code: 'kept' }), '2\n');
  await until(() => !isAlive(pid));
});

test('files', async () => {
  assert.equal(await ok('write_file', { path: 'new/a b.txt', content: 'é\n2\n3\n' }), '[wrote 7 bytes]\n');
  assert.equal(await ok('read_file', { path: 'new/a b.txt' }), 'é\n2\n3\n');
  assert.equal(await ok('read_file', { path: 'new/a b.txt', offset: 2, limit: 1 }),
    '2\n[the file goes on: read from offset 3]\n');
  assert.equal(await ok('read_file', { path: 'new/a b.txt', offset: 4 }), '[the file ends before that offset]\n');
  await ok('write_file', { path: 'new/pixel', content: PIXEL, encoding: 'base64' });
  assert.deepEqual((await call('read_file', { path: 'new/pixel' })).content,
    [{ type: 'image', mimeType: 'image/png', data: PIXEL }]);
  await ok('write_file', { path: 'new/deep/zero', content: '\0' });
  assert.match(await failed('read_file', { path: 'new/deep/zero' }), /binary file of 1 bytes/);
  await sh('ln -s pixel "new/li\nnk"');
  assert.equal(await ok('list_files', { path: 'new', depth: 2 }),
    `a b.txt\t7\ndeep/\ndeep/zero\t1\nli\\nnk -> ${project}/new/pixel\npixel\t67\n`);
  assert.match(await failed('read_file', { path: 'absent' }), /absent.*No such file/);
  assert.match(await failed('read_file', { path: '/dev/zero' }), /\/dev\/zero/);
  assert.match(await failed('write_file', { path: 'x', content: '!', encoding: 'base64' }), /not base64/);
  assert.equal(fs.existsSync(inProject('new')), false);
});

test('large files and folders come in parts', async () => {
  await sh(`mkdir /tmp/big; cd /tmp/big; seq -f %099g 2000 >lines; printf %060000d 0 >line; touch {1..1100}
    cat '${project}/new/pixel' /dev/zero | head -c 4000000 >picture`);
  assert.match(await ok('read_file', { path: '/tmp/big/lines', offset: 1001 }),
    /^0+1001\n[^]*1500\n\[the file goes on: read from offset 1501\]\n$/);
  assert.match(await ok('read_file', { path: '/tmp/big/line' }), /^0{50000}\n\[line 1 is cut here/);
  assert.match(await failed('read_file', { path: '/tmp/big/picture' }), /larger than 3750000 bytes/);
  assert.match(await ok('list_files', { path: '/tmp/big' }), /^(.*\n){1000}\[there is more/);
  await sh('rm -r /tmp/big new');
});

test('the diff, and apply from outside', async () => {
  assert.equal(await ok('show_diff', {}), '[no changes]\n');
  await sh('echo new >notes.txt; echo other >other.txt');
  assert.equal(await ok('show_diff', {}), `M ${project}/notes.txt\nA ${project}/other.txt\n`);
  assert.equal(await ok('show_diff', { match: 'other' }), `A ${project}/other.txt\n`);
  assert.match(await ok('show_diff', { patch: true, match: 'notes' }), /^diff --git [^]*-old\n\+new\n$/);
  assert.equal((await host.runsbx('apply', 'main')).status, 0);
  assert.equal(fs.readFileSync(inProject('notes.txt'), 'utf8'), 'new\n');
});

test('no tool shows a hidden file', async () => {
  await failed('read_file', { path: 'keys/private.key' });
  await sh('rm -r keys');
  const refusal = await failed('show_diff', { patch: true });
  assert.match(refusal, /may hold files that were hidden/);
  assert.doesNotMatch(refusal, /made-up secret/);
});

test('a call\'s events have its id and its tool in the audit log', async () => {
  await sh('echo >/tmp/mark');
  const record = fs.readFileSync(path.join(host.folder, 'audit.jsonl'), 'utf8').trim().split('\n')
    .map((line) => JSON.parse(line)).find((each) => each.path === '/tmp/mark');
  assert.match(`${record.labels.tool} ${record.labels.request}`, /^run_command \d+$/);
});

test('bad arguments are errors that a model can mend', async () => {
  for (const [args, message] of [
    [{}, /'code' is missing/],
    [{ code: 1 }, /'code' must be a string/],
    [{ code: '\0' }, /NUL/],
    [{ code: '', timeout: 1.5 }, /integer from 1 to 3600/],
    [{ code: '', timeout: 1e300 }, /integer from 1 to 3600/],
    [{ code: '', restart: 'yes' }, /true or false/],
    [{ code: '', language: 'java' }, /one of: python javascript bash r/],
    [{ code: '', lang: 'r' }, /no argument 'lang'; it takes: code language/],
  ]) assert.match(await failed('run_code', args), message);
  await assert.rejects(call('nonsense', {}), { code: -32602 });
  await assert.rejects(ok('write_file', { path: 'x', content: 'x'.repeat(17 << 20) }), /longer than 16 MiB/);
});

test('versions, batches and malformed messages', async () => {
  const raw = startRaw();
  for (const [asked, given] of [['2024-11-05', '2024-11-05'], ['2099-01-01', '2025-11-25']]) {
    const { result } = await raw.ask(request(1, 'initialize', { protocolVersion: asked }));
    assert.equal(result.protocolVersion, given);
  }
  for (const [line, id, code] of [
    ['{"jsonrpc"', null, -32700],
    ['{"id":"a","params":{"text":"\\ud80"}}', 'a', -32700],
    ['['.repeat(100_000), null, -32700],
    ['7', null, -32600],
    ['[]', null, -32600],
    [{ id: 2, method: 'ping' }, 2, -32600],
    [request({}, 'ping'), null, -32600],
    [request(3, 'ping\0'), 3, -32600],
    [request(4, 'resources/list'), 4, -32601],
    [request(5, 'initialize', {}), 5, -32602],
    [request(6, 'tools/call', []), 6, -32602],
  ]) {
    const reply = await raw.ask(line);
    assert.deepEqual([reply.id, reply.error.code], [id, code], reply.error.message);
  }
  for (const silent of [' \r', request(undefined, 'unknown'), { jsonrpc: '2.0', id: 9, result: {} }]) raw.send(silent);
  assert.deepEqual(await raw.ask(`\ufeff${JSON.stringify(request('p', 'ping'))}\r`), { jsonrpc: '2.0', id: 'p', result: {} });
  const batch = await raw.ask([command(7, 'true'), request(undefined, 'unknown'), request(8, 'ping')]);
  assert.deepEqual(batch.map(({ id }) => id).sort(), [7, 8]);

  for (let id = 100; id < 116; id++) raw.send(command(id, 'sleep 600'));
  assert.match((await raw.ask(command(116, 'true'))).result.content[0].text, /16 calls are under way/);
  for (let requestId = 100; requestId < 116; requestId++) {
    raw.send(request(undefined, 'notifications/cancelled', { requestId }));
  }
  assert.deepEqual(await raw.end(), { status: 0, errors: '' });
  assert.equal(await raw.next(), null);
});

for (const ending of ['end of input', 'SIGTERM', 'SIGKILL', 'SIGTERM SIGKILL']) {
  test(`after ${ending} the sandbox is gone, and its results are saved`, async () => {
    const raw = startRaw('--sandbox-name', 'brief', '--keep', 'kept', '--export-tar', '../brief.tar');
    const { result } = await raw.ask(command(1, `echo ${ending} >kept; trap '' TERM; setsid sleep 600 & echo $!`));
    const pid = Number(result.content[0].text);
    assert.ok(isAlive(pid));
    ending.match(/SIG\w+/g)?.forEach((signal) => raw.child.kill(signal));
    // Its standard error ends once the sandbox's runsbx has.
    assert.deepEqual(await raw.end(), { status: ending.includes('KILL') ? null : 0, errors: '' });
    assert.equal(isAlive(pid), false);
    assert.deepEqual((await host.list()).map(({ id }) => id), ['main']);
    assert.equal(fs.readFileSync(inProject('kept'), 'utf8'), `${ending}\n`);
    fs.rmSync(inProject('kept'));
    assert.equal((await host.runsbx('diff', 'brief.tar')).stdout, `A ${project}/kept\n`);
  });
}

test('a sandbox that has ended is not replaced, not even by a namesake', async (t) => {
  const limited = await connect('--sandbox-name', 'limited', '--disk', '1M');
  t.after(() => limited.client.close());
  await limited.call('run_command', { command: 'for n in {1..8}; do head -c 500K /dev/zero >/tmp/$n; done; sleep 600' });
  await until(async () => (await host.runsbx('run', 'limited', '--detach')).status === 0);
  assert.match(await limited.failed('list_files', {}), /the sandbox has ended \(.*--disk.*restarts this server/);
});

test('a client that dies in the middle of a call takes the sandbox along', async () => {
  const raw = startRaw('--sandbox-name', 'orphan');
  raw.send(command(1, 'sleep 600'));
  await raw.ask(request(2, 'ping'));
  raw.child.stdout.destroy();
  assert.equal((await raw.end()).status, 0);
  assert.match((await host.runsbx('wait', 'orphan')).stderr, /not found/);
});

test('an image with nothing but sh', async (t) => {
  const image = path.join(host.folder, 'image');
  fs.cpSync(fs.realpathSync('/bin/busybox'), path.join(image, 'bin/sh'));
  fs.writeFileSync(path.join(image, 'motd'), 'old\n');
  const bare = await connect('--rootfs', image);
  t.after(() => bare.client.close());
  await bare.ok('run_command', { command: 'echo new >/motd' });
  assert.equal(await bare.ok('read_file', { path: '/motd' }), 'new\n');
  assert.match(await bare.ok('show_diff', { patch: true }), /-old\n\+new\n$/);
  assert.match(await bare.failed('run_code', { code: '1', language: 'r' }), /no Rscript on its PATH/);
});

test('a start that fails says why', async () => {
  for (const [flags, message] of [
    [['--sandbox-name', 'main'], /sandbox 'main' already exists/],
    [['--review'], /no terminal for --review/],
    [['--rootfs', '/no/such'], /\/no\/such/],
  ]) {
    const { status, errors } = await startRaw(...flags).end();
    assert.equal(status, 125);
    assert.match(errors, message);
  }
});
