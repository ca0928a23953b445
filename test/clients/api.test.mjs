// The control API, through the unmodified SDK.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { load, startServer } from './kit.mjs';

const { Sandbox } = load('e2b');
const server = await startServer();
after(() => server.close());

test('a sandbox of the API is a named sandbox', async () => {
  const sandbox = await Sandbox.create({ envs: { A: 'b "c"\n$d' } });
  assert.equal(await sandbox.isRunning(), true);
  assert.equal((await server.runsbx('exec', sandbox.sandboxId, 'printenv', 'A')).stdout, 'b "c"\n$d\n');
  await sandbox.kill();
  assert.equal(await sandbox.isRunning(), false);
  assert.deepEqual(await server.list(), []);
});
