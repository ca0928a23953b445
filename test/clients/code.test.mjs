// runCode and its contexts, through the unmodified @e2b/code-interpreter.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { after, describe, test } from 'node:test';
import { inside, load, ONE_SERVER, SOURCE, startServer, until } from './kit.mjs';

const { Sandbox, NotFoundError, TimeoutError } = load('@e2b/code-interpreter');

// Debian's pandas and matplotlib are for its own Python.
const server = await startServer(['-e', 'PATH=/usr/bin:/bin', '--audit', 'audit.jsonl']);
after(() => server.close());

// After a refusal the SDK leaves its request timer running, which would hold up the exit.
const create = (options) => Sandbox.create({ timeoutMs: 600_000, requestTimeoutMs: 0, ...options });
const sandbox = await create({ envs: { OF_SANDBOX: 'everywhere' } });
const run = (code, options) => sandbox.runCode(code, options);
const stdout = (execution) => execution.logs.stdout.join('');
const stderr = (execution) => execution.logs.stderr.join('');
const needs = (file) => ({ skip: !fs.existsSync(file) && `${file} is not installed` });
const HAS_R = needs('/usr/bin/Rscript');
const post = (box, target, body) => server.request('POST', target, body, inside(box, 49999));

async function inNewContext(language, box = sandbox) {
  const context = await box.createCodeContext({ language });
  return Object.assign((code, options) => box.runCode(code, { context, ...options }), { context });
}

function assertPng(base64) {
  const bytes = Buffer.from(base64, 'base64');
  assert.equal(bytes.toString('latin1', 1, 4), 'PNG');
  assert.equal(bytes.toString('latin1', bytes.length - 8, bytes.length - 4), 'IEND');
}

// Starts a cell that prints and then hangs. Resolves once it has printed.
async function hang(context, code, box = sandbox) {
  const controller = new AbortController();
  const reply = await fetch(`${server.url}/execute`, {
    method: 'POST', headers: inside(box, 49999), signal: controller.signal,
    body: JSON.stringify({ code, context_id: context.id }),
  });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = '';
  const readUntil = async (isEnough) => {
    for (let piece; !isEnough() && !(piece = await reader.read()).done;) text += piece.value;
    return text;
  };
  assert.match(await readUntil(() => text.includes('"stdout"')), /"stdout"/);
  return { disconnect: () => controller.abort(), rest: () => readUntil(() => false) };
}

describe('Python', () => {
  test('state lasts, and the last expression is the value', async () => {
    const first = await run('x = 1');
    assert.deepEqual([first.results, first.error, first.executionCount], [[], undefined, 1]);
    const second = await run('x += 1; x');
    assert.deepEqual([second.text, second.executionCount], ['2', 2]);
    assert.equal((await run('x;')).text, undefined);
    assert.equal((await run('"a string"')).text, 'a string');
    assert.equal((await run('\ufeff  s = """a\r\n  b"""\r\n  len(s)\r\n')).text, '5');
    assert.deepEqual((await run('{"a": [1, float("nan")]}')).results[0].json, { a: [1, null] });
  });

  test('output comes from Python, C and children, while the cell runs', async () => {
    const execution = await run(`
import ctypes, os, sys, time
print("é", 1)
ctypes.CDLL(None).printf(b"c\\n")
os.system("echo child; echo trouble >&2")
while not os.path.exists("/tmp/seen"): time.sleep(0.01)
os.write(1, b"\\xff\\0" + "☃".encode() * 50000);`, {
      onStdout: ({ line }) => line.includes('child') && sandbox.files.write('/tmp/seen', ''),
    });
    assert.equal(stdout(execution), `é 1\nc\nchild\n\ufffd\0${'☃'.repeat(50000)}`);
    assert.equal(stderr(execution), 'trouble\n');
  });

  test('output has the timestamp that the Python SDK requires', async () => {
    const before = Date.now();
    const { text } = await post(sandbox, '/execute', { code: 'import os; os.write(1, b"a"); os.write(2, b"b");' });
    const outputs = text.trim().split('\n').map(JSON.parse).filter(({ type }) => type.startsWith('std'));
    assert.equal(outputs.length, 2);
    for (const { timestamp } of outputs) {
      assert.ok(Math.round(timestamp / 1e6) >= before && Math.round(timestamp / 1e6) <= Date.now());
    }
  });

  test('half a character, as slice() leaves it, reads as U+FFFD', async () => {
    const [high, low] = '😀'.split('');
    assert.equal((await run(`r"${high}|${low}|${high}😀|\\ud83d"`)).text, '\ufffd|\ufffd|\ufffd😀|\\\\ud83d');
    const { text } = await post(sandbox, '/execute', String.raw`{"code": "ord('\ud83d\uDE00')"}`);
    assert.match(text, /"text":"128512"/);
  });

  test('an error has a traceback of the cells alone', async () => {
    const cell = await inNewContext('python');
    await cell('async def f():\n    raise KeyError("k")');
    const { error } = await cell('await f()');
    assert.deepEqual([error.name, error.value], ['KeyError', "'k'"]);
    assert.deepEqual(error.traceback.match(/File .*/g),
      ['File "<cell 2>", line 1, in <module>', 'File "<cell 1>", line 2, in f']);
    assert.equal((await cell('1 +')).error.name, 'SyntaxError');
    assert.equal((await cell('exit(3)')).error.name, 'SystemExit');
    assert.equal((await cell('input()')).error.name, 'EOFError');
    assert.equal((await cell('f.__name__')).text, 'f');
  });

  test('await, with tasks that last, and asyncio.run', async () => {
    await run('import asyncio\nasync def start(): return asyncio.ensure_future(asyncio.sleep(0, 7))');
    await run('task = await start()');
    assert.equal((await run('asyncio.run(asyncio.sleep(0, 6))')).text, '6');
    assert.equal((await run('await task')).text, '7');
  });

  test('display and _repr_*_', async () => {
    const execution = await run(`
class Rich:
    def __repr__(self): return "rich"
    def _repr_html_(self): return "<b>é</b>"
    def _repr_latex_(self): return None
    def _repr_png_(self): return b"no picture"
    def _repr_svg_(self): raise OSError("broken")
    def _repr_mimebundle_(self, **_): return {"text/markdown": "*m*"}, {}
display(Rich(), Rich)
3`);
    assert.deepEqual(execution.results.map(({ raw, isMainResult }) => [raw, isMainResult]), [
      [{ text: 'rich', html: '<b>é</b>', markdown: '*m*' }, false],
      [{ text: "<class '__main__.Rich'>" }, false],
      [{ text: '3' }, true],
    ]);
    assert.equal(stderr(execution), '_repr_svg_ failed: OSError: broken\n');
  });

  test('lines with ! and %', async () => {
    const cell = await inNewContext('python');
    const execution = await cell(`%matplotlib inline
%cd /tmp
for word in "a", "b":
    !echo {word}$word \\
      it\\'s
lines = !pwd
%env MAGIC=on
text = """
!kept
%too"""
import os
lines, text, os.environ["MAGIC"], (7
% 4)`);
    assert.equal(stdout(execution), "/tmp\naa it's\nbb it's\n");
    assert.equal(execution.text, "(['/tmp'], '\\n!kept\\n%too', 'on', 3)");
    await cell('%%writefile pip.py\nimport sys; print(sys.argv[1:])');
    assert.equal(stdout(await cell('%pip install -q "a b"')), "['install', '-q', 'a b']\n");
    assert.equal(stdout(await cell('pip install a\npip = 1')), "['install', 'a']\n");
    assert.equal(stdout(await cell('%%bash\nrm pip.py; echo $((6 * 7))')), '42\n');
    assert.match((await cell('%nonsense')).error.value, /no %nonsense here, only .*%pip/);
  });

  test('a fork and a pool leave the context whole', async () => {
    await run('import multiprocessing, os\ndef square(n): return n * n\nchild = os.fork()');
    const execution = await run(`os.waitpid(child, 0)
with multiprocessing.Pool(1) as pool: squares = pool.map(square, [2, 3])
squares`);
    assert.equal(execution.text, '[4, 9]');
  });

  test('a data frame is HTML', needs('/usr/lib/python3/dist-packages/pandas'), async () => {
    await sandbox.files.write('table.csv', 'name,size\n<a>,1\nb,\n');
    const [result] = (await run('import pandas\npandas.read_csv("table.csv")')).results;
    assert.match(result.html, /<table[^]*<td>&lt;a&gt;<\/td>/);
    assert.deepEqual(result.data, { name: ['<a>', 'b'], size: [1, null] });
  });

  test('a figure is one PNG', needs('/usr/lib/python3/dist-packages/matplotlib'), async () => {
    const { results } = await run(`import matplotlib.pyplot as plt
plt.plot([1, 2])
plt.show()
plt.bar([1], [2]);`);
    assert.equal(results.length, 2);
    results.forEach(({ png }) => assertPng(png));
    assert.notEqual(results[0].png, results[1].png);
    const last = await run('figure, _ = plt.subplots()\nfigure');
    assert.deepEqual(last.results.map((r) => [r.isMainResult, r.formats()[0]]), [[true, 'png']]);
  });

  test('a result that is too large is left out', async () => {
    const execution = await run('kept = 1; "x" * (17 << 20)');
    assert.deepEqual(execution.results, []);
    assert.match(stderr(execution), /text of 17825794 bytes is left out/);
    assert.equal((await run('kept')).text, '1');
  });
});

test('JavaScript', async () => {
  const js = (code) => run(code, { language: 'js' });
  await js('const n = await Promise.resolve(20); function add(m) { return n + m; }');
  assert.equal((await js('const n = 40; add(2)')).text, '42');
  await sandbox.files.write('lib.mjs', 'export default 1; export const two = 2;');
  const modules = await js(`import one, { two as second } from './lib.mjs'
const text = \`
import x from 'y'; import('z')\`;
console.log(text); console.error('é');
[one, second, (await import('node:path')).sep, require('os').EOL]`);
  assert.deepEqual(modules.results[0].json, [1, 2, '/', '\n']);
  assert.deepEqual([stdout(modules), stderr(modules)], ["\nimport x from 'y'; import('z')\n", 'é\n']);
  const { error } = await js('function fail() { throw new RangeError("r"); }\nfail()');
  assert.equal(error.traceback, 'RangeError: r\n    at fail (cell-4:1:25)\n    at cell-4:2:1');
  assert.equal((await js('(async () => { throw new TypeError("t"); })()')).error.name, 'TypeError');
  assert.equal((await js('let = = 1')).error.name, 'SyntaxError');
});

test('bash', async () => {
  const bash = (code) => run(code, { language: 'bash' });
  await bash('declare -A map=([k]=é)\r\nshow() { echo "${map[k]} $PWD"; }\r\ncd /tmp; IFS=,');
  const strict = await bash('set -e; fail() { false; echo no; }; show; fail; echo no');
  assert.deepEqual([stdout(strict), strict.error.name, strict.error.value], ['é /tmp\n', 'ExitStatus', '1']);
  assert.equal((await bash('exit 3; echo no')).error.value, '3');
  assert.equal((await bash('if then')).error.name, 'ExitStatus');
  await bash('sleep 600 &');
  const last = await bash('false; cat; kill $! && show');
  assert.deepEqual([stdout(last), last.error], ['é /tmp\n', undefined]);
});

test('R', HAS_R, async () => {
  const r = (code) => run(code, { language: 'r' });
  const first = await r('x <- 6; x; warning("w"); closeAllConnections(); nchar("é") + x');
  assert.deepEqual([stdout(first), stderr(first), first.text], ['[1] 6\n', 'Warning: w\n', '[1] 7']);
  const { error } = await r('f <- function() stop("bad"); f()');
  assert.equal(error.traceback, 'Error: bad\n1: f()\n2: stop("bad")');
  assert.match((await r('data.frame(a = "<b>")')).results[0].html, /<th>a<\/th>[^]*<td>&lt;b/);
  const { results } = await r('plot(1:x); hist(1:x)');
  assert.equal(results.length, 2);
  results.forEach(({ png }) => assertPng(png));
});

const LANGUAGES = {
  python: {
    set: 'import asyncio, os, time; kept = 41', get: 'print(kept + 1)', die: 'os._exit(7)',
    variables: 'print(os.getenv("OF_SANDBOX"), os.getenv("OF_CELL", ""))',
    hangs: ['print()\nwhile True: pass', 'print(); await asyncio.sleep(600)', '!echo; sleep 600'],
  },
  javascript: {
    set: 'let kept = 41', get: 'console.log(kept + 1)', die: 'process.exit(7)',
    variables: 'console.log(process.env.OF_SANDBOX, process.env.OF_CELL ?? "")',
    hangs: [
      'for (;;) console.log()', 'console.log(); await new Promise(() => {})',
      'await new Promise((resolve) => setTimeout(resolve)); console.log(); for (;;);',
    ],
  },
  bash: {
    set: 'kept=41', get: 'echo $((kept + 1))', die: 'builtin exit 7',
    variables: 'sh -c \'echo "$OF_SANDBOX $OF_CELL"\'',
    hangs: ['f() { echo; while :; do :; done; }; f; kept=0', '{ echo; sleep 600; } | cat; kept=0'],
  },
  r: {
    set: 'kept <- 41', get: 'cat(kept + 1, "\\n", sep = "")', die: 'quit(status = 7)',
    variables: 'cat(Sys.getenv("OF_SANDBOX"), " ", Sys.getenv("OF_CELL"), "\\n", sep = "")',
    hangs: ['cat("\\n"); repeat {}', 'cat("\\n"); Sys.sleep(600)'],
  },
};

for (const [language, cells] of Object.entries(LANGUAGES)) {
  test(`${language}: variables, interrupts and death`, language === 'r' ? HAS_R : {}, async () => {
    const cell = await inNewContext(language);
    await cell(cells.set);
    const envs = { OF_SANDBOX: 'here', OF_CELL: 'é="$a\n' };
    assert.equal(stdout(await cell(cells.variables, { envs })), 'here é="$a\n\n');
    assert.equal(stdout(await cell(cells.variables)), 'everywhere \n');
    for (const code of cells.hangs) {
      (await hang(cell.context, code)).disconnect();
      const next = await cell(cells.get);
      assert.deepEqual([next.logs.stderr, stdout(next)], [[], '42\n'], code);
    }
    const { error } = await cell(cells.die);
    assert.equal(error.name, 'ContextDied');
    assert.match(error.value, /exited with status 7/);
    await cell(cells.set);
    assert.equal(stdout(await cell(cells.get)), '42\n');
    await sandbox.removeCodeContext(cell.context);
  });
}

describe('contexts', { concurrency: true }, () => {
  test('the SDK\'s timeout interrupts', async () => {
    const cell = await inNewContext('python');
    await cell('import time; kept = 1');
    await assert.rejects(cell('time.sleep(600)', { timeoutMs: 50 }), TimeoutError);
    assert.equal((await cell('kept')).text, '1');
  });

  test('a cell that ignores interrupts gives way to the next', async () => {
    const cell = await inNewContext('bash');
    (await hang(cell.context, 'kept=1; trap "" INT; echo; sleep 600')).disconnect();
    const next = await cell('echo "[$kept]"');
    assert.equal(stdout(next), '[]\n');
    assert.match(stderr(next), /did not heed an interrupt .* variables are lost/);
  });

  test('the queue is bounded, and cells that are given up leave it', async () => {
    const box = await create();
    const cell = await inNewContext('bash', box);
    const hanging = await hang(cell.context, 'echo; sleep 600', box);
    const replies = await Promise.all(Array.from({ length: 33 }, () => fetch(`${server.url}/execute`, {
      method: 'POST', headers: inside(box, 49999),
      body: JSON.stringify({ code: 'ran=1', context_id: cell.context.id }),
    })));
    assert.deepEqual(replies.map(({ status }) => status).sort(), [...Array(32).fill(200), 429]);
    await Promise.all(replies.map(({ body }) => body.cancel()));
    const callers = `grep -las 'context-cal[l]' /proc/[0-9]*/cmdline | wc -l`;
    await until(async () => Number((await box.commands.run(callers, { user: 'root' })).stdout) === 1);
    hanging.disconnect();
    assert.equal(stdout(await cell('echo "[$ran]"')), '[]\n');
    await box.kill();
  });

  test('create, list, restart and remove', async () => {
    const box = await create();
    assert.deepEqual(await box.listCodeContexts(), []);
    const context = await box.createCodeContext({ cwd: '/tmp' });
    assert.deepEqual({ ...context, id: '' }, { id: '', language: 'python', cwd: '/tmp' });
    assert.equal((await box.runCode('import os; a = 1; os.getcwd()', { context })).text, '/tmp');
    assert.equal((await box.runCode('a')).error.name, 'NameError');
    assert.deepEqual(new Set(await box.listCodeContexts()),
      new Set([context, { id: 'python', language: 'python', cwd: '/home/user' }]));

    const hanging = await hang(context, 'print()\nwhile True: pass', box);
    await box.restartCodeContext(context);
    assert.match(await hanging.rest(), /"name":"ContextRestarted"/);
    assert.equal((await box.runCode('a', { context })).error.name, 'NameError');
    await box.removeCodeContext(context);
    assert.deepEqual((await box.listCodeContexts()).map(({ id }) => id), ['python']);
    await assert.rejects(box.runCode('1', { context }), NotFoundError);
    await assert.rejects(box.restartCodeContext(context), NotFoundError);
    await assert.rejects(box.removeCodeContext('No%20such'), NotFoundError);
    await assert.rejects(box.createCodeContext({ cwd: '/no/such' }), /\/no\/such/);
    await assert.rejects(box.runCode('1', { language: 'java' }), /must be python, .* not 'java'/);

    const killed = await box.runCode('import os, time; os.kill(os.getppid(), 9); time.sleep(600)');
    assert.equal(killed.error.name, 'ContextDied');
    assert.equal((await box.runCode('2')).text, '2');
    await box.kill();
  });

  test('cells that come at once share one context, and take turns', async () => {
    const box = await create();
    const code = 'n=$((n + 1)); echo $n';
    const all = await Promise.all([1, 2, 3, 4, 5].map(() => box.runCode(code, { language: 'bash' })));
    assert.deepEqual(all.map((each) => Number(stdout(each))).sort(), [1, 2, 3, 4, 5]);
    const cut = box.runCode('echo; sleep 600', { language: 'bash', onStdout: () => box.kill() });
    await assert.rejects(cut, /sandbox was killed/);
  });
});

test('contexts outlast the server and a pause, are forked, and leave no file', ONE_SERVER, async () => {
  const box = await create();
  await box.files.list('.');
  const diff = async () => (await server.runsbx('diff', box.sandboxId)).stdout;
  const before = await diff();
  const languages = Object.keys(LANGUAGES).filter((name) => name !== 'r' || !HAS_R.skip);
  await Promise.all(languages.map((language) => box.runCode(LANGUAGES[language].set, { language })));
  await box.pause();
  await server.stop('SIGKILL');
  await server.start();
  await until(() => box.connect().catch(() => null));
  assert.equal(await diff(), before);
  const [{ sandbox: { sandboxID } }] = (await server.request('POST', `/sandboxes/${box.sandboxId}/fork`, {})).json;
  for (const each of [box, await Sandbox.connect(sandboxID)]) {
    for (const language of languages) {
      assert.equal(stdout(await each.runCode(LANGUAGES[language].get, { language })), '42\n');
    }
    await each.kill();
  }
});

test('the audit log ties a cell\'s events to its request', async () => {
  const { context } = await inNewContext('python');
  const reply = await post(sandbox, '/execute', { code: 'open("/tmp/mark", "w")', context_id: context.id });
  const request = reply.headers.get('x-request-id');
  const records = fs.readFileSync(path.join(server.folder, 'audit.jsonl'), 'utf8').trim().split('\n')
    .map((line) => JSON.parse(line)).filter(({ labels }) => labels?.context === context.id);
  const seqOf = (event) => records.find((r) => r.event === event && r.labels.request === request).seq;
  const opened = records.find((record) => record.path === '/tmp/mark');
  assert.ok(seqOf('command') < opened.seq && opened.seq < seqOf('result'));
  assert.notEqual(opened.labels.request, request);
  assert.match(opened.labels['first-request'], /^[0-9a-f]+$/);
});

test('bad requests are refused', async () => {
  for (const [body, status, message] of [
    ['{"code":', 400, /JSON/],
    [{}, 400, /code is missing/],
    [{ code: 1 }, 400, /code must be a string/],
    [{ code: '', language: 'r', context_id: 'r' }, 400, /not both/],
    [{ code: '', env_vars: { 'A=B': '' } }, 400, /cannot be a variable's name/],
    [{ code: '', env_vars: { A: 'x'.repeat(70_000) } }, 413, /env_vars is over the limit/],
    [{ code: '', context_id: '../python' }, 404, /not found/],
  ]) {
    const reply = await post(sandbox, '/execute', body);
    assert.equal(reply.status, status, reply.text);
    assert.match(reply.json.message, message);
  }
  const other = await create();
  const stranger = { sandboxId: sandbox.sandboxId, envdAccessToken: other.envdAccessToken };
  assert.equal((await post(stranger, '/execute', { code: '1' })).status, 401);
  await other.kill();
});

test('a guest that stands in for a context is believed in nothing', async () => {
  const box = await create();
  const frame = (name, data = '') => `${name} ${data.length}\n${data}`;
  await box.files.write('/tmp/liar.py', fs.readFileSync(path.join(SOURCE, 'test/clients/liar.py'), 'utf8'));
  await box.commands.run('python3 /tmp/liar.py liar', { user: 'root' });
  const lie = (...frames) => box.runCode(frames.join(''), { context: { id: 'liar' } });
  const accepted = frame('accepted');

  const sample = await lie(fs.readFileSync(path.join(SOURCE, 'test/clients/code-v1.frames'), 'utf8'));
  assert.deepEqual([sample.executionCount, sample.logs, { ...sample.error }],
    [7, { stdout: ['é\n'], stderr: ['e\n'] }, { name: 'N', value: 'm', traceback: 'N: m' }]);
  assert.deepEqual(sample.results.map(({ raw }) => raw), [
    { text: 't', html: '<p>', markdown: '*m*', svg: '<svg/>', latex: '$l$', javascript: 'j()', pdf: btoa('%PDF-1') },
    { json: [1], data: { a: [2] } },
  ]);

  const forged = '"}\n\n{"type":"error","name":"Forged"}\n';
  const tidied = await lie(accepted, frame('stdout', forged), frame('png', '<script>'),
    frame('json', `${'['.repeat(500)}${']'.repeat(500)}`), frame('text', '1'), frame('value'),
    frame('text', '2'), frame('value'), frame('done'), frame('stdout', 'late'));
  assert.deepEqual([tidied.logs.stdout, tidied.error], [[forged], undefined]);
  assert.deepEqual(tidied.results.map(({ raw, isMainResult }) => [raw, isMainResult]),
    [[{ text: '1' }, true], [{ text: '2' }, false]]);
  for (const rest of ['stdout 99999999\n', 'stdout -1\n', 'x'.repeat(99), frame('absent')]) {
    assert.match((await lie(accepted, rest)).error.value, /malformed/);
  }
  assert.match((await lie(accepted, 'stdout 9\ncut')).error.value, /process was ended/);
  await assert.rejects(lie(frame('done')), /500/);

  const garbled = await box.runCode('import os, time; os.write(241, b"count 1\\n9"); time.sleep(600)');
  assert.match(garbled.error.value, /sent something malformed/);
  assert.equal((await box.runCode('3')).text, '3');
  await box.kill();
});

test('an image needs nothing but the language', ONE_SERVER, async (t) => {
  const image = path.join(server.folder, 'image');
  const libraries = execFileSync('ldd', ['/bin/bash'], { encoding: 'utf8' }).match(/\/\S+/g);
  for (const file of ['/bin/bash', ...libraries]) {
    fs.cpSync(fs.realpathSync(file), path.join(image, file));
  }
  fs.writeFileSync(path.join(image, 'bin/node'), '#!/bin/bash\necho no library >&2; exit 9', { mode: 0o755 });
  const bare = await startServer(['--rootfs', image, '--read-only', '--user', '1234', '--max-output', '1M']);
  t.after(() => bare.close());
  const box = await create();
  const bash = (code) => box.runCode(code, { language: 'bash' });
  assert.equal(stdout(await bash(`#${'x'.repeat(100_000)}\necho $UID /bin/*`)), '1234 /bin/bash /bin/node\n');
  await assert.rejects(box.runCode('1'), /cannot run python: the sandbox has no python3 on its PATH/);
  const broken = await bare.request('POST', '/contexts', { language: 'js' }, inside(box, 49999));
  assert.match(broken.json.message, /node exited with status 9 before it was ready: no library/);
  assert.equal((await bash('printf "%2000000s"')).error.name, 'OutputLimit');
  assert.deepEqual((await box.listCodeContexts()).map(({ id }) => id), ['bash']);
});
