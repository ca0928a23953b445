#!/bin/bash
set -euo pipefail

echo 'module.exports = 42;' >answer.js
cat >main.js <<'JS'
const assert = require('assert');
const { execFileSync } = require('child_process');
const { once } = require('events');
const fs = require('fs/promises');
const { Worker } = require('worker_threads');

async function main() {
	assert.strictEqual(require('./answer'), 42);

	await fs.mkdir('a/b', { recursive: true });
	const names = Array.from({ length: 50 }, (_, n) => `a/b/${n}`);
	await Promise.all(names.map((name) => fs.writeFile(name, name)));
	await fs.copyFile('a/b/7', 'seven');
	assert.strictEqual((await fs.readdir('a/b')).length, 50);
	await fs.rm('a', { recursive: true });
	assert.strictEqual(execFileSync('cat', ['seven']).toString(), 'a/b/7');

	const worker = new Worker('require("worker_threads").parentPort.postMessage(6)', { eval: true });
	assert.deepStrictEqual(await once(worker, 'message'), [6]);
	console.log('done');
}

main();
JS
node main.js
