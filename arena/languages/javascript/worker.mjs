// Run a page's JavaScript blocks in one process. See `arena.run.page.protocol` for the protocol.
// With --parse, it reads a JSON list of texts and prints null or [message, line or 0] for each.
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import process from "node:process";
import readline from "node:readline";
import { setTimeout as sleep, setImmediate as nextTurn } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { format, inspect, isDeepStrictEqual } from "node:util";
import vm from "node:vm";

const PATIENCE_MS = 1000; // for timers and file operations that a block leaves behind
// A block may give any of these names to something of its own.
const { Array, Error, Map, Number, Object, Promise, String, URL } = globalThis;
const { stringify, parse } = JSON;
const write = process.stdout.write.bind(process.stdout);

function syntaxError(text) {
  try {
    new vm.SourceTextModule(text);
    return null;
  } catch (inModule) {
    try {
      new vm.Script(text, { filename: "script" });
      return null;
    } catch (inScript) {
      // A module's error has no line.
      const line = inScript.message === inModule.message && /:(\d+)$/m.exec(inScript.stack)?.[1];
      return [inModule.message, Number(line || 0)];
    }
  }
}

let claims, promises, fail;
const names = new Map(); // the name of each block, by the URL of its file

function record(line, shown, holds, value) {
  // In a loop, or in a function that is called twice, a claim speaks of one of the values.
  if (claims.get(line)?.holds) return;
  const whole = { depth: null, breakLength: Infinity, compact: true, maxArrayLength: null, maxStringLength: null };
  const literal = asLiteral(value);
  claims.set(line, { line, shown, holds, actual: inspect(literal ? literal.value : value, whole), is_literal: !!literal });
}

// A literal cannot give an object a class, so only its fields count. Null if no literal can show the value.
function asLiteral(value, within = []) {
  if (typeof value === "function" || typeof value === "symbol" || within.includes(value)) return null;
  if (value === null || typeof value !== "object") return { value };
  if (!/^\[object (Object|Array)\]$/.test(Object.prototype.toString.call(value))) return null;
  const fields = Array.isArray(value) ? [...value.entries()] : Object.entries(value);
  const parts = fields.map(([key, field]) => [key, asLiteral(field, [...within, value])]);
  if (parts.some(([, part]) => !part)) return null;
  const plain = parts.map(([key, part]) => [key, part.value]);
  return { value: Array.isArray(value) ? plain.map(([, item]) => item) : Object.fromEntries(plain) };
}

function isSame(value, literal) {
  return value === literal || isDeepStrictEqual(asLiteral(value), { value: literal });
}

// What `languages/javascript.py` adds to each block.
const helpers = {
  share(accessors) {
    Object.defineProperties(globalThis, Object.getOwnPropertyDescriptors(accessors));
  },
  watch(value) {
    if (value instanceof Promise) promises.push(value);
  },
  claim(line, shown, literal, value) {
    const check = (settled) => record(line, shown, isSame(settled, literal), settled);
    if (value instanceof Promise) promises.push(value.then(check));
    else check(value);
    return value;
  },
  claimPrinted(line, shown, literal) {
    const log = (...values) => {
      const [text, only] = [format(...values), values.length === 1];
      const holds = text === shown || text === literal || (only && isSame(values[0], literal));
      record(line, shown, holds, only ? values[0] : text);
      console.log(...values);
    };
    return { console: { log, info: log } };
  },
};

function pendingWork() {
  return process.getActiveResourcesInfo().filter((kind) => /Timeout|Immediate|Req|Process/.test(kind)).length;
}

async function evaluate(file) {
  const before = pendingWork();
  await import(file);
  await Promise.all(promises);
  await nextTurn();
  for (let waited = 0; pendingWork() > before && waited < PATIENCE_MS; waited += 5) await sleep(5);
}

async function run({ name, code }, folder) {
  const file = path.join(folder, `.block-${names.size}.mjs`);
  names.set(pathToFileURL(file).href, name);
  [claims, promises] = [new Map(), []];
  const reply = {};
  try {
    fs.writeFileSync(file, code);
    await new Promise((resolve, reject) => {
      fail = reject;
      evaluate(pathToFileURL(file).href).then(resolve, reject);
    });
    reply.status = Number(process.exitCode ?? 0);
  } catch (error) {
    const isError = error instanceof Error;
    reply.exception = isError ? error.name : "Uncaught";
    reply.error = isError ? `${error.name}: ${error.message}` : `Uncaught ${inspect(error)}`;
    reply.trace = isError ? String(error.stack).replace(/\n +at .*(node:|javascript\.mjs).*/g, "") : "";
    for (const [url, block] of names) {
      reply.trace = reply.trace.replaceAll(url, block).replaceAll(new URL(url).pathname, block);
      reply.error = reply.error.replaceAll(new URL(url).pathname, "the page");
    }
    // The added calls have moved the columns.
    reply.trace = reply.trace.replace(/(>:\d+):\d+/g, "$1");
  }
  process.exitCode = undefined;
  fs.rmSync(file, { force: true });
  return { ...reply, claims: [...claims.values()] };
}

async function serve(token) {
  const folder = process.cwd();
  const requests = readline.createInterface({ input: process.stdin });
  const empty = fs.createReadStream("/dev/null");
  Object.defineProperty(process, "stdin", { get: () => empty });
  process.argv.splice(2);
  const module = { exports: {} };
  const require = createRequire(path.join(folder, "page.js"));
  const commonJs = { require, module, exports: module.exports, __dirname: folder };
  Object.assign(globalThis, { __arena: helpers, ...commonJs });
  console.assert = (holds, ...said) => void (holds || fail(new Error(`Assertion failed ${format(...said)}`.trim())));
  process.on("uncaughtException", (error) => fail(error));
  process.on("SIGINT", () => fail(new Error("interrupted")));
  for await (const request of requests) {
    write(`\n${token} ${stringify(await run(parse(request), folder))}\n`);
  }
}

if (process.argv[2] === "--parse") write(stringify(parse(fs.readFileSync(0, "utf8")).map(syntaxError)));
else await serve(process.argv[2]);
