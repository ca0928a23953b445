// What the tests of `runsbx serve` share. Run one with `node test/clients/NAME.test.mjs`.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const SOURCE = fileURLToPath(new URL('../..', import.meta.url));
export const BUILD = process.env.RUNSBX_BUILD ?? path.join(SOURCE, 'build');
export const RUNSBX = path.join(BUILD, 'bin/runsbx');
export const KEY = `e2b_${'0123456789'.repeat(4)}`;

// Without both addresses the SDKs call E2B's own hosts, so they are set before any is loaded.
function aim(url) {
  Object.assign(process.env, { E2B_API_URL: url, E2B_SANDBOX_URL: url, E2B_API_KEY: KEY });
}
for (const name of Object.keys(process.env).filter((name) => /^E2B_|_proxy$/i.test(name))) {
  delete process.env[name];
}
aim('http://127.0.0.1:0');

// Loads a package of package.json: `const { Sandbox } = load('e2b')`.
export const load = createRequire(path.join(BUILD, 'test/clients/'));

// Calls `probe` until it returns something true, and returns that.
export async function until(probe, what = String(probe)) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(20)) {
    const result = await probe();
    if (result) return result;
  }
  assert.fail(`never came true: ${what}`);
}

function execute(program, words, options) {
  return new Promise((resolve) => {
    execFile(program, words, { timeout: 60_000, ...options },
      (error, stdout, stderr) => resolve({ status: error ? error.code : 0, stdout, stderr }));
  });
}

// A server with a scratch folder, which is its working folder and holds its state.
class OneServer {
  folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'runsbx-serve-')));
  state = path.join(this.folder, 'state');
  env = {
    PATH: process.env.PATH,
    HOME: this.folder,
    RUNSBX_STATE_DIR: this.state,
    RUNSBX_CACHE_DIR: path.join(this.folder, 'cache'),
    RUNSBX_API_KEY: KEY,
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => /SAN_OPTIONS$/.test(name))),
  };
  log = '';

  // Starts it on a free port, or again on the same one, and aims the SDKs at it.
  async start(flags = this.flags ?? []) {
    const listen = `127.0.0.1:${this.url ? new URL(this.url).port : 0}`;
    this.flags = flags;
    this.process = spawn(RUNSBX, ['serve', '--listen', listen, ...flags], {
      cwd: this.folder, env: this.env, stdio: ['ignore', 'pipe', 'pipe'],
    });
    this.process.stderr.on('data', (data) => { this.log += data; });
    this.closed = once(this.process, 'close');
    for await (const line of createInterface({ input: this.process.stdout })) {
      aim(this.url = line);
      this.process.stdout.resume();
      return this;
    }
    await this.closed;
    throw new Error(`the server did not start: ${this.log}`);
  }

  // Ends the server alone, and returns its exit status.
  async stop(signal = 'SIGTERM') {
    this.process.kill(signal);
    return (await this.closed)[0];
  }

  // Leaves nothing behind. Fails unless a server that still ran ends well.
  async close() {
    const runs = this.process && this.process.exitCode === null && !this.process.signalCode;
    const status = runs ? await this.stop() : 0;
    const ids = (await this.list()).map(({ id }) => id);
    if (ids.length) await this.runsbx('delete', '--force', ...ids);
    fs.rmSync(this.folder, { recursive: true, force: true });
    assert.equal(status, 0, this.log.slice(-4000));
  }

  // Runs a verb on the same state folder.
  runsbx(...words) {
    return execute(RUNSBX, words, { cwd: this.folder, env: this.env });
  }

  async list() {
    return JSON.parse((await this.runsbx('list', '--json')).stdout);
  }

  // The names of its own files in the state folder.
  stored(state = this.state) {
    return fs.readdirSync(path.join(state, 'serve.d'));
  }

  // Writes a file in the scratch folder, and returns its path.
  write(name, content) {
    fs.writeFileSync(path.join(this.folder, name), content);
    return path.join(this.folder, name);
  }

  // A raw request, with the key unless `headers` are given. A plain object goes as JSON.
  async request(method, target, body, headers = { 'X-API-Key': KEY }) {
    const reply = await fetch(this.url + target, {
      method, headers, duplex: 'half',
      body: body?.constructor === Object ? JSON.stringify(body) : body,
    });
    const text = await reply.text();
    const isJson = reply.headers.get('content-type') === 'application/json';
    return { status: reply.status, headers: reply.headers, text, json: isJson ? JSON.parse(text) : null };
  }
}

// Under `make check-deploy`, this socket leads to test/deploy/replicas.py.
const CLUSTER_FD = Number(process.env.RUNSBX_CLUSTER_FD);

// The options of a test that stops its server, starts a second, or counts on a listing's order.
export const ONE_SERVER = { skip: Boolean(CLUSTER_FD) && 'it needs a server of its own' };

// Stands in for a server: replicas in containers, with its flags and folder, behind nginx.
class Cluster extends OneServer {
  async start(flags = []) {
    const answer = Buffer.alloc(4096);
    assert.ok(!this.url, 'mark this test with ONE_SERVER');
    fs.writeSync(CLUSTER_FD, `${JSON.stringify({ folder: this.folder, flags })}\n`);
    Object.assign(this, JSON.parse(answer.subarray(0, fs.readSync(CLUSTER_FD, answer))));
    Object.defineProperty(this, 'log',
      { get: () => this.replicas.map(({ log }) => fs.readFileSync(log, 'utf8')).join('') });
    aim(this.url);
    return this;
  }

  stop() {
    assert.fail('mark this test with ONE_SERVER');
  }

  async close() {}

  // Runs a verb as a replica's user, on its volume.
  runsbxOn({ state, program, uid }, words) {
    return execute(program, words, { cwd: this.folder, env: { RUNSBX_STATE_DIR: state }, uid, gid: uid });
  }

  runsbx(...words) {
    const named = this.replicas.find(({ name }) => words.some((word) => word.startsWith(`${name}-`)));
    return this.runsbxOn(named ?? this.replicas[0], words);
  }

  async list() {
    const lists = await Promise.all(this.replicas.map((each) => this.runsbxOn(each, ['list', '--json'])));
    return lists.flatMap(({ stdout }) => JSON.parse(stdout));
  }

  stored() {
    return this.replicas.flatMap(({ state }) => super.stored(state));
  }
}

export const Server = CLUSTER_FD ? Cluster : OneServer;

// Starts a server. Close it in `after()`.
export async function startServer(flags = [], env = {}) {
  const server = new Server();
  Object.assign(server.env, env);
  try {
    return await server.start(flags);
  } catch (error) {
    await server.close();
    throw error;
  }
}

// The headers that open a sandbox of the SDK's, for Server.request().
export function inside(sandbox, port = 49983) {
  return {
    'E2b-Sandbox-Id': sandbox.sandboxId,
    'E2b-Sandbox-Port': String(port),
    'X-Access-Token': sandbox.envdAccessToken,
  };
}
