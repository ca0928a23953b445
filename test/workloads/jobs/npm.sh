#!/bin/sh
# npm packs and installs a local package, runs its command, and then node --test.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

npm config set offline=true audit=false fund=false update-notifier=false
mkdir adder app

cd adder
cat >package.json <<'END'
{ "name": "adder", "version": "1.0.0", "bin": { "add": "cli.js" } }
END
echo 'module.exports = (a, b) => a + b;' >index.js
printf '#!/usr/bin/env node\nconsole.log(require("./index.js")(40, 2));\n' >cli.js
npm pack --silent

cd ../app
cat >package.json <<'END'
{ "name": "app", "version": "1.0.0", "scripts": { "sum": "add", "test": "node --test" } }
END
cat >app.test.js <<'END'
const assert = require("node:assert");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const { test } = require("node:test");

test("uses the package", () => assert.equal(require("adder")(2, 3), 5));

test("watches a folder", async () => {
	const watcher = fs.watch(".");
	fs.writeFileSync("news", "");
	const [, name] = await once(watcher, "change");
	watcher.close();
	assert.equal(name, "news");
});

test("serves HTTP", async () => {
	const server = http.createServer((_, response) => response.end("pong"));
	await once(server.listen(0, "127.0.0.1"), "listening");
	const address = { host: "127.0.0.1", port: server.address().port, agent: false };
	const [response] = await once(http.get(address), "response");
	const [body] = await once(response, "data");
	server.close();
	assert.equal(body, "pong");
});
END
npm install --silent ../adder/adder-1.0.0.tgz
npm run --silent sum
find node_modules -printf '%y %m %p\n' | sort
npm test >report || { cat report >&2 && exit 1; }
grep -E '^. (pass|fail) ' report
