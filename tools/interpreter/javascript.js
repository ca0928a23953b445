// The interpreter of a JavaScript context, for Node.js 18 and later. See interpreter.h.
//
// Cells go through the inspector's REPL mode, as in a browser's console: they may await, and may
// declare a name again. A second thread reads the requests, so that it can stop a cell that spins.
'use strict';

const fs = require('fs');
const inspector = require('inspector');
const { createRequire } = require('module');
const path = require('path');
const { pathToFileURL } = require('url');
const util = require('util');
const vm = require('vm');
const { Worker } = require('worker_threads');

const EVENTS_FD = 241;
const HAND_OVER = Symbol.for('runsbx.handOver');

// The second thread. It passes on each frame, and is given as text, so it can use nothing above.
async function readRequests() {
  const CELLS_FD = 240;
  const { parentPort } = require('worker_threads');
  const session = new (require('inspector').Session)();
  let pending = Buffer.alloc(0);

  async function stopMainThread() {
    const keepAlive = setInterval(() => {}, 1000);
    session.connectToMainThread();
    await new Promise((resolve) => {
      session.post('Runtime.terminateExecution', resolve);
      // With nothing running, the next thing to run is what gets terminated.
      parentPort.postMessage({ kind: 'nothing' });
    });
    session.disconnect();
    clearInterval(keepAlive);
  }

  for await (const bytes of new (require('net').Socket)({ fd: CELLS_FD, writable: false })) {
    pending = Buffer.concat([pending, bytes]);
    for (let start; (start = pending.indexOf('\n') + 1) > 0;) {
      const [kind, size] = pending.toString('latin1', 0, start).split(' ');
      const end = start + Number(size);
      if (pending.length < end) break;
      if (kind === 'interrupt') await stopMainThread();
      parentPort.postMessage({ kind, text: pending.toString('utf8', start, end) });
      pending = pending.subarray(end);
    }
  }
}

function framesOf(end, parts = {}) {
  return Buffer.concat(Object.entries({ ...parts, [end]: '' }).flatMap(([kind, data]) => {
    const bytes = Buffer.from(data);
    return [Buffer.from(`${kind} ${bytes.length}\n`), bytes];
  }));
}

const send = (...frames) => fs.writeFileSync(EVENTS_FD, Buffer.concat(frames));

// A stream that is terminated in the middle of a write would wait for that write for ever.
function writeAtOnce(stream) {
  stream._handle?.setBlocking(true);
  stream.write = (data, ...rest) => {
    fs.writeFileSync(stream.fd, data, rest.find((word) => typeof word === 'string'));
    if (typeof rest.at(-1) === 'function') process.nextTick(rest.at(-1), null);
    return true;
  };
}

// Results

function formsOf(value) {
  const forms = { text: util.inspect(value, { depth: 4 }) };
  if (value instanceof Uint8Array) {
    const start = Buffer.from(value.subarray(0, 4)).toString('latin1');
    if (start === '\x89PNG') forms.png = value;
    if (start.startsWith('\xff\xd8\xff')) forms.jpeg = value;
  } else if (Array.isArray(value) || value?.constructor === Object) {
    try {
      forms.json = JSON.stringify(value) ?? 'null';
    } catch {
      // It has a cycle or a BigInt, which the text shows.
    }
  }
  return forms;
}

function partsOfError(error) {
  if (!util.types.isNativeError(error) && !(error instanceof Error)) {
    const message = typeof error === 'string' ? error : util.inspect(error);
    return { name: 'Error', message, traceback: `Uncaught ${message}` };
  }
  const isOurs = (line) => /^\s+at .*(\[eval\]|node:(inspector|events|internal))/.test(line);
  const traceback = String(error.stack).split('\n').filter((line) => !isOurs(line)).join('\n');
  return { name: String(error.name), message: String(error.message), traceback };
}

// Modules

function isWholeProgram(source) {
  try {
    new vm.Script(`async () => {${source}\n}`);
    return true;
  } catch {
    return false;
  }
}

function declareImports(clause, module) {
  const names = /\{([^}]*)\}/.exec(clause)?.[1].replace(/\s+as\s+/g, ': ').replace(/\n/g, ' ');
  const whole = /\*\s*as\s+([\w$]+)/.exec(clause)?.[1];
  const byDefault = /^[\w$]+/.exec(clause)?.[0];
  const targets = [names && `{${names}}`, whole, byDefault && `{ default: ${byDefault} }`];
  return targets.filter(Boolean).map((target) => `const ${target} = ${module};`).join(' ') ||
    `void ${module};`;
}

// Makes import statements dynamic. One in a string or a comment has no whole program before it.
function rewriteModuleSyntax(source) {
  const statement = new RegExp(
    String.raw`(?<=^|;)[ \t]*(?:import\b\s*(?:([\w$*{},\s]+?)\s*from\s*)?('[^'\n]*'|"[^"\n]*")` +
    String.raw`(?:\s*with\s*(\{[^}]*\}))?;?|export\s+(?=const|let|var|class|function|async))`, 'gm');
  let rewritten = '';
  let done = 0;
  for (const match of source.matchAll(statement)) {
    const [text, clause = '', name, attributes] = match;
    const before = rewritten + source.slice(done, match.index);
    if (!isWholeProgram(before)) continue;
    const module = `await import(${name}${attributes ? `, { with: ${attributes} }` : ''})`;
    rewritten = before + (name ? declareImports(clause, module) : '') + text.replace(/[^\n]/g, '');
    done = match.index + text.length;
  }
  return rewritten + source.slice(done);
}

// Node.js gives the inspector's code no import(). In a string or a comment, even "@" compiles.
function rewriteImportCalls(source) {
  const CALL = 'globalThis.__import__';
  return source.replace(/(?<![\w$.])import(?=\s*\()/g, (word, at) => {
    const fits = (other) =>
      isWholeProgram(source.slice(0, at) + other + source.slice(at + word.length));
    return fits(CALL) && !fits('@') ? CALL : word;
  });
}

// Cells

const session = new inspector.Session();
let current = null;
let variables = {};
let count = 0;

// The inspector describes values. This fetches the value itself.
function valueOf(remote) {
  let value;
  if (!remote.objectId) {
    return remote.unserializableValue ? vm.runInThisContext(remote.unserializableValue)
      : remote.value;
  }
  globalThis[HAND_OVER] = (given) => { value = given; };
  session.post('Runtime.callFunctionOn', {
    objectId: remote.objectId,
    arguments: [{ objectId: remote.objectId }],
    functionDeclaration: `(value) => globalThis[Symbol.for('${HAND_OVER.description}')](value)`,
  });
  delete globalThis[HAND_OVER];
  return value;
}

function finish(cell, ...frames) {
  if (cell !== current) return;
  for (const [name, value] of Object.entries(cell.before)) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  session.post('Runtime.releaseObjectGroup', { objectGroup: 'cell' });
  frames.push(framesOf('done'));
  current = null;
  send(...frames);
}

async function conclude(cell, { result, exceptionDetails }) {
  try {
    if (exceptionDetails) throw valueOf(exceptionDetails.exception);
    // A cell that ends with main() means to wait for it.
    const value = await valueOf(result);
    if (value === undefined) finish(cell);
    else finish(cell, framesOf('value', formsOf(value)));
  } catch (error) {
    const parts = partsOfError(error);
    // The stack of a syntax error does not say where it is.
    if (exceptionDetails && parts.name === 'SyntaxError' && !parts.traceback.includes('\n')) {
      const { lineNumber, columnNumber } = exceptionDetails;
      parts.traceback += `\n    at cell-${count}:${lineNumber + 1}:${columnNumber + 1}`;
    }
    finish(cell, framesOf('error', parts));
  }
}

function runCell(source) {
  const names = Object.keys(variables);
  const cell = { before: Object.fromEntries(names.map((name) => [name, process.env[name]])) };
  current = cell;
  Object.assign(process.env, variables);
  variables = {};
  globalThis.require = createRequire(path.join(process.cwd(), 'cell'));
  session.post('Runtime.evaluate', {
    expression: `${rewriteImportCalls(rewriteModuleSyntax(source))}\n//# sourceURL=cell-${++count}`,
    objectGroup: 'cell',
    replMode: true,
  }, (failure, answer) => {
    // It fails where it was terminated, and the interrupt is then on its way.
    if (!failure) conclude(cell, answer);
  });
}

function onRequest({ kind, text }) {
  if (kind === 'env') {
    const at = text.indexOf('=');
    variables[text.slice(0, at)] = text.slice(at + 1);
  } else if (kind === 'code') {
    runCell(text);
  } else if (kind === 'interrupt' && current) {
    const message = 'the cell was interrupted';
    const traceback = `Interrupt: ${message}`;
    finish(current, framesOf('error', { name: 'Interrupt', message, traceback }));
  }
}

// What a timer throws may be another cell's, so it is told without ending this one.
const tellUncaught = (error) => console.error(partsOfError(error).traceback);

[process.stdout, process.stderr].forEach(writeAtOnce);
process.on('SIGINT', () => {});
process.on('uncaughtException', tellUncaught);
process.on('unhandledRejection', tellUncaught);
process.execArgv = [];
globalThis.display = (...values) => send(...values.map((v) => framesOf('display', formsOf(v))));
globalThis.__import__ = (name, options) =>
  import(/^\.\.?\//.test(name) ? pathToFileURL(name).href : name, options);
session.connect();
new Worker(`(${readRequests})()`, { eval: true, execArgv: [] })
  .on('online', () => send(framesOf('ready')))
  .on('message', onRequest)
  .on('exit', () => process.exit());
