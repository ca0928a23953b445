// Files in a sandbox, through the unmodified SDK.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { after, test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { unary } from './connect.mjs';
import { ONE_SERVER, inside, load, startServer, until } from './kit.mjs';

const { AuthenticationError, FileNotFoundError, InvalidArgumentError, NotEnoughSpaceError,
  Sandbox } = load('e2b');
const server = await startServer(['--disk', '32M']);
after(() => server.close());
const sandbox = await Sandbox.create();
const { files } = sandbox;

const shell = async (command) => (await sandbox.commands.run(command)).stdout;
const call = (method, body) => unary(server, sandbox, `/filesystem.Filesystem/${method}`, body);
const post = (query, body, headers) => server.request('POST', `/files${query}`, body, { ...inside(sandbox), ...headers });
const bytesOf = async (path) => Buffer.from(await files.read(path, { format: 'bytes' }));
const MULTIPART = { 'Content-Type': 'multipart/form-data; boundary=B' };
const part = (name, content) => `--B\r\nContent-Disposition: form-data; name="file"; filename="${name}"\r\n\r\n${content}\r\n`;

test('requests that come at once make one user, and the host is not changed', async () => {
  const [passwd, hadHome] = [fs.readFileSync('/etc/passwd'), fs.existsSync('/home/user')];
  await Promise.all(['1', '2', '3', '4'].map((name) => files.write(name, name)));
  assert.equal(await shell('grep -c ^user: /etc/passwd; cat 1 2 3 4; rm 1 2 3 4'), '1\n1234');
  assert.deepEqual([fs.readFileSync('/etc/passwd'), fs.existsSync('/home/user')], [passwd, hadHome]);
  assert.doesNotMatch((await server.runsbx('diff', sandbox.sandboxId)).stdout, /inside|\/dev/);
});

test('a file is written, described and read', async () => {
  assert.deepEqual(await files.write('new/folder/é "1"\n.txt', 'text', { metadata: { 'My_kind.1': 'a=b' } }),
    { name: 'é "1"\n.txt', type: 'file', path: '/home/user/new/folder/é "1"\n.txt', metadata: { 'my_kind.1': 'a=b' } });
  assert.equal(await files.read('~/new/./folder/é "1"\n.txt'), 'text');
  await shell('touch -d @1000000000.25 new/folder/*');
  assert.deepEqual(await files.getInfo('new/folder/é "1"\n.txt'), {
    name: 'é "1"\n.txt', type: 'file', path: '/home/user/new/folder/é "1"\n.txt', size: 4, mode: 0o644,
    permissions: '-rw-r--r--', owner: 'user', group: (await shell('id -gn')).trim(),
    modifiedTime: new Date(1000000000250), symlinkTarget: undefined, metadata: { 'my_kind.1': 'a=b' },
  });
  await files.write('empty', '');
  assert.equal(await files.read('empty'), '');
  assert.match(await files.read('/proc/self/status'), /^Name:/);
});

test('every kind of upload brings the same bytes', async () => {
  const data = randomBytes(1_500_000);
  const blob = new Blob([data]);
  for (const [source, options] of [[blob], [blob, { useOctetStream: true }], [blob, { gzip: true }], [blob.stream()]]) {
    await files.write('random', 'short');
    await files.write('random', source, options);
    assert.ok(data.equals(await bytesOf('random')));
  }
  const names = ['several/a', '/tmp/b "c"', 'several/d\\e;f'];
  const written = await files.write(names.map((path) => ({ path, data: `${path}\r\n--` })));
  assert.deepEqual(written.map(({ name }) => name), ['a', 'b "c"', 'd\\e;f']);
  for (const path of names) assert.equal(await files.read(path), `${path}\r\n--`);
});

test('a write goes through links, and keeps the mode', async () => {
  await shell('echo a long old text >old; chmod 750 old; ln old hard; ln -s old soft; ln -s none broken');
  await files.write('soft', 'new');
  assert.equal(await shell('cat hard; stat -c %a old'), 'new750\n');
  const [soft, broken] = [await files.getInfo('soft'), await files.getInfo('broken')];
  assert.deepEqual([soft.type, soft.symlinkTarget, broken.type, broken.symlinkTarget],
    ['file', '/home/user/old', 'symlink', 'none']);
});

test('folders are made, listed, moved and removed', async () => {
  assert.equal(await files.makeDir('tree/b/c'), true);
  assert.equal(await files.makeDir('tree/b/c'), false);
  await shell('touch tree/a tree/b/c/d tree/$\'\\xff\'; ln -s /usr tree/link');
  const list = async (path, depth) => (await files.list(path, { depth })).map((entry) => `${entry.type} ${entry.path.slice(11)}`);
  assert.deepEqual(await list('tree'), ['file tree/a', 'dir tree/b', 'dir tree/link', 'file tree/\ufffd']);
  assert.deepEqual(await list('tree', 2), ['file tree/a', 'dir tree/b', 'dir tree/b/c', 'dir tree/link', 'file tree/\ufffd']);
  assert.equal((await files.rename('tree', 'moved/to')).path, '/home/user/moved/to');
  assert.deepEqual([await files.exists('tree'), await files.exists('moved/to/b/c/d'), await files.exists('moved/to/a/x')],
    [false, true, false]);
  await files.remove('moved');
  await files.remove('moved');
  assert.deepEqual([await files.exists('moved'), await files.exists('/usr/bin')], [false, true]);
});

test('what cannot be done fails as the SDK expects', async () => {
  await shell('mkfifo fifo; touch plain');
  for (const attempt of [() => files.read('none'), () => files.list('none'), () => files.getInfo('none'),
    () => files.rename('none', 'other'), () => files.watchDir('none', () => {})]) {
    await assert.rejects(attempt, FileNotFoundError);
  }
  for (const attempt of [() => files.read('/tmp'), () => files.read('fifo'), () => files.read('/dev/zero'),
    () => files.write('/tmp', ''), () => files.write('fifo', ''), () => files.write('plain/x', ''),
    () => files.list('plain'), () => files.makeDir('plain'), () => files.remove(''),
    () => files.watchDir('plain', () => {}), () => files.getInfo('x'.repeat(5000))]) {
    await assert.rejects(attempt, InvalidArgumentError);
  }
  await assert.rejects(files.read('plain', { user: 'nobody-here' }), AuthenticationError);
});

test("files are reached with root's rights, and commands have only the user's", async () => {
  await files.write('/dev/private/key', 'root only', { user: 'root' });
  await sandbox.commands.run('chmod 600 /dev/private/key', { user: 'root' });
  assert.equal((await files.getInfo('/dev/private/key')).owner, 'root');
  await assert.rejects(shell('cat /dev/private/key'), (error) => /denied/.test(error.stderr));
  assert.equal(await files.read('/dev/private/key'), 'root only');
  await files.write('/dev/private/app/main.py', 'x');
  assert.equal(await shell('stat -c %U /dev/private/app /dev/private/app/main.py'), 'user\nuser\n');
  await files.remove('/dev/private');
  assert.equal(await files.exists('/dev/private'), false);
});

test('an upload that fails leaves the old file', async () => {
  await files.write('precious', 'old');
  const zipped = gzipSync(randomBytes(100_000));
  const gzip = { 'Content-Type': 'application/octet-stream', 'Content-Encoding': 'gzip' };
  for (const [status, expected, query, body, headers] of [
    [400, /ends before its last boundary/, '', part('precious', 'new'), MULTIPART],
    [400, /ends before its last boundary/, '', '', MULTIPART],
    [400, /needs a boundary/, '', part('precious', 'new'), { 'Content-Type': 'multipart/form-data' }],
    [400, /no Content-Disposition/, '', '--B\r\n\r\nnew\r\n--B--', MULTIPART],
    [400, /no filename/, '', `${part('', 'new')}--B--`, MULTIPART],
    [400, /no part with the name/, '', '--B--', MULTIPART],
    [413, /headers are over/, '', `${part('x'.repeat(20_000), 'new')}--B--`, MULTIPART],
    [413, /not in a file/, '', 'x'.repeat(2 << 20), MULTIPART],
    [400, /not whole gzip/, '?path=precious', zipped.subarray(0, -1), gzip],
    [400, /not whole gzip/, '?path=precious', 'plain', gzip],
    [400, /not whole gzip/, '?path=precious', '', gzip],
    [400, /use gzip or none/, '?path=precious', 'new', { ...gzip, 'Content-Encoding': 'br' }],
    [400, /needs a path/, '', zipped, gzip],
    [415, /Content-Type must be/, '?path=precious', 'new', { 'Content-Type': 'text/plain' }],
  ]) {
    const { json } = await post(query, body, headers);
    assert.match(json.message, expected);
    assert.equal(json.code, status, json.message);
  }
  await assert.rejects(files.write('precious', new Blob([Buffer.alloc(40 << 20)]), { gzip: true }), NotEnoughSpaceError);

  const helpers = async () => Number((await server.runsbx('exec', sandbox.sandboxId, 'pgrep', '-cf', 'inside.* write')).stdout);
  await until(async () => await helpers() === 0);
  const cut = http.request(`${server.url}/files?path=precious`, { method: 'POST', headers: inside(sandbox) });
  cut.write('new');
  await until(helpers);
  cut.destroy();
  await once(cut, 'error');
  await until(async () => await helpers() === 0);
  assert.equal(await files.read('precious'), 'old');
});

test('an upload that fails long before its end is told why', async () => {
  await assert.rejects(files.write('huge', new ArrayBuffer(104 << 20)), NotEnoughSpaceError);
});

test('a signed link opens one file, one way, for its time', async () => {
  const form = new FormData();
  form.append('file', new Blob(['<script>']), 'ignored');
  const upload = await sandbox.uploadUrl('a b+c.html', { useSignatureExpiration: 600 });
  assert.equal((await fetch(upload, { method: 'POST', body: form })).status, 200);

  const link = await sandbox.downloadUrl('a b+c.html');
  const reply = await fetch(link, { headers: { Authorization: `Basic ${btoa('nobody-here:')}` } });
  assert.equal(await reply.text(), '<script>');
  assert.equal(reply.headers.get('content-disposition'), 'attachment; filename*=UTF-8\'\'a%20b%2Bc.html');

  const expired = await sandbox.downloadUrl('a b+c.html', { useSignatureExpiration: -10 });
  assert.match((await (await fetch(expired)).json()).message, /expired/);
  for (const [url, options] of [
    [expired], [expired.replace(/expiration=\d/, 'expiration=9')], [upload], [link, { method: 'POST', body: form }],
    [link.replace('.html', '.txt')], [`${link}&username=root`], [link.replace(/signature=.*/, 'signature=v1_')],
    [link.replace('/files', '/process.Process/List'), { method: 'POST' }],
  ]) {
    assert.equal((await fetch(url, options)).status, 403, url);
  }
});

test('a watch reports changes, and with recursion those in new folders', async () => {
  await files.makeDir('watched/old');
  const [flat, deep] = [[], []];
  const handles = [
    await files.watchDir('watched', ({ type, name }) => flat.push(`${type} ${name}`)),
    await files.watchDir('watched', ({ type, name, entry }) => deep.push(`${type} ${name} ${entry?.type}`),
      { recursive: true, includeEntry: true }),
  ];
  const step = async (action, expected) => {
    await action;
    await until(() => deep.includes(expected), expected);
  };
  await step(files.write('watched/old/a', 'x'), 'write old/a file');
  await step(shell('mkdir -p watched/p/q && touch watched/p/q/r'), 'create p/q/r file');
  await step(files.rename('watched/p', 'watched/s'), 'create s dir');
  await step(files.remove('watched/s/q/r'), 'remove s/q/r undefined');
  await step(shell('chmod 700 watched/old'), 'chmod old dir');
  await until(() => flat.length >= 4);
  assert.deepEqual(flat, ['create p', 'rename p', 'create s', 'chmod old']);
  await Promise.all(handles.map((handle) => handle.stop()));
  await until(async () => await shell('pgrep -cf "inside.* watc[h]" || true') === '0\n');
});

test('a watcher collects changes across a restart of the server', ONE_SERVER, async () => {
  await files.makeDir('polled');
  const watcher = (await call('CreateWatcher', { path: 'polled' })).json;
  assert.deepEqual((await call('GetWatcherEvents', watcher)).json, { events: [] });
  await files.makeDir('polled/first');
  await server.stop('SIGKILL');
  await server.start();
  await until(() => files.makeDir('polled/second').then(() => true, () => false));
  assert.deepEqual((await call('GetWatcherEvents', { watcher_id: watcher.watcherId })).json.events,
    ['first', 'second'].map((name) => ({ name, type: 'EVENT_TYPE_CREATE' })));
  assert.deepEqual((await call('GetWatcherEvents', watcher)).json, { events: [] });
  assert.deepEqual((await call('RemoveWatcher', watcher)).json, {});
  assert.equal((await call('GetWatcherEvents', watcher)).json.code, 'not_found');
});
