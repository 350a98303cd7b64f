// Run a page's JavaScript blocks in one process. See `arena.run.page.protocol` for the protocol.
// Requests come on descriptor 3, so that the blocks' own standard input can be empty.
import console from "node:console";
import fs from "node:fs";
import { createRequire } from "node:module";
import net from "node:net";
import path from "node:path";
import process from "node:process";
import readline from "node:readline";
import { pathToFileURL } from "node:url";
import { format } from "node:util";

import * as claims from "./claims.mjs";
import { cancelTimers, countOperations, origin, settle } from "./pending.mjs";

// A block may give any of these names to something of its own.
const { Error, Map, Number, Object, Promise, ReferenceError, Set, String } = globalThis;
const OWN_FOLDER = new URL(".", import.meta.url).href;
const { stringify, parse } = JSON;
const write = process.stdout.write.bind(process.stdout);
const folder = process.cwd();
const PATIENCE_MS = 1000; // The next block may need what this one's timers and callbacks do.
const EXITED = new Error("the block has exited"); // This unwinds the code that called `process.exit`.

const blocks = new Map(); // These are all the blocks so far, by name.
let current; // This is the block that ran last.
let unfinishedTests = 0;

class Block {
  claims = new Map();
  marks = new Set();
  promises = [];
  hidden = new Map(); // For each name that the block declares, this is what the name meant before.
  failure = null;
  hasStopped = false;
  hasExited = false;
  hasFailedTest = false;
  hasNews = true;

  constructor({ name, extension, lines, lastStatement, handles }) {
    Object.assign(this, { name, lines, lastStatement, handles });
    // The block takes `file` for its own, and `module` is what really runs.
    this.file = path.join(folder, `.block-${blocks.size}.${extension}`);
    this.module = path.join(folder, `.block-${blocks.size}.run.mjs`);
    this.ended = new Promise((resolve) => (this.end = resolve));
  }

  // A script would end here, so whatever goes wrong afterwards does not count.
  stop(failure) {
    if (this.hasStopped) return;
    Object.assign(this, { failure, hasStopped: true, hasNews: true });
    this.end();
  }

  takeFailure() {
    const { failure } = this;
    this.failure = null;
    return failure;
  }

  record(claim) {
    // In a loop, or in a function that is called twice, a claim speaks of one of the values.
    if (!this.claims.get(claim.line)?.holds) this.claims.set(claim.line, claim);
    this.hasNews = true;
  }

  report() {
    this.hasNews = false;
    const report = { block: this.name, claims: [...this.claims.values()], ...this.takeFailure() };
    if (!this.lines) return report;
    const executed = new Set([...this.marks].flatMap((statement) => this.lines[statement]));
    const missed = new Set(this.lines.flat().filter((line) => !executed.has(line)));
    return { ...report, executed: [...executed], missed: [...missed] };
  }
}

function describeFailure(error) {
  const isError = error instanceof Error;
  let message = claims.describeError(error);
  let trace = isError ? String(error.stack) : "";
  const isOurs = (line) => /^ +at /.test(line) && (line.includes("node:") || line.includes(OWN_FOLDER));
  trace = trace.split("\n").filter((line) => !isOurs(line)).join("\n");
  for (const { name, module } of blocks.values()) {
    trace = trace.replaceAll(pathToFileURL(module).href, name).replaceAll(module, name);
    message = message.replaceAll(module, "the page");
  }
  // The added calls have moved the columns.
  return { exception: isError ? String(error.name) : "Uncaught", error: message, trace: trace.replace(/(>:\d+):\d+/g, "$1") };
}

function findBlockIn(text) {
  return [...blocks.values()].find((block) => String(text).includes(path.basename(block.module)));
}

function charge(error, event) {
  if (error === EXITED) return;
  const block = origin.getStore() ?? findBlockIn(error?.stack) ?? current;
  if (!block.handles.includes(event) && !(event && block.handles.includes("uncaughtException"))) {
    block.stop(describeFailure(error));
  }
}

function exit(code) {
  const block = origin.getStore() ?? current;
  const status = Number(code ?? process.exitCode ?? 0);
  process.exitCode = undefined;
  block.stop(status ? { status } : null);
  block.hasExited = true;
  cancelTimers(block);
  throw EXITED;
}

// `instrument.py` adds calls of these to each block.
const helpers = {
  enter(meta, accessors) {
    for (const name of Object.keys(accessors)) current.hidden.set(name, Object.getOwnPropertyDescriptor(globalThis, name));
    Object.defineProperties(globalThis, Object.getOwnPropertyDescriptors(accessors));
    Object.assign(meta, { main: true, url: pathToFileURL(current.file).href, filename: current.file });
    fs.rmSync(current.module);
  },
  mark(name, statement) {
    // No `catch` or `finally` of the page may go on after an exit.
    if (origin.getStore()?.hasExited) throw EXITED;
    const block = blocks.get(name);
    block.hasNews ||= !block.marks.has(statement);
    block.marks.add(statement);
  },
  watch(value) {
    if (value instanceof Promise) current.promises.push(value);
  },
  claimValue(name, claim, literal, value) {
    const check = (settled) => blocks.get(name).record(claims.compareValue(claim, literal, settled));
    if (value instanceof Promise) current.promises.push(value.then(check));
    else check(value);
    return value;
  },
  claimPrinted(name, claim, literal) {
    const log = (...values) => {
      blocks.get(name).record(claims.comparePrinted(claim, literal, values));
      globalThis.console.log(...values);
    };
    return { console: { log, info: log } };
  },
  claimError(name, claim, evaluate) {
    const returned = (value) => {
      if (claim.strength !== "may-throw") blocks.get(name).record(claims.compareReturned(claim, value));
      return value;
    };
    const threw = (error) => {
      if (error === EXITED || claims.isOwnFault(claim, error)) throw error;
      blocks.get(name).record(claims.compareError(claim, error));
      return []; // Any declaration can take this apart.
    };
    let value;
    try {
      value = evaluate();
    } catch (error) {
      return threw(error);
    }
    return value instanceof Promise ? value.then(returned, threw) : returned(value);
  },
  noteTest({ type, data }) {
    if (type === "test:enqueue" && !data.nesting) unfinishedTests += 1;
    if ((type === "test:pass" || type === "test:fail") && !data.nesting) unfinishedTests -= 1;
    if (type !== "test:fail") return;
    const { error } = data.details;
    const block = findBlockIn(data.file) ?? findBlockIn(error.cause?.stack) ?? current;
    block.hasFailedTest = true;
    if (!data.todo) block.stop(describeFailure(error.cause instanceof Error ? error.cause : error));
  },
};

const isTesting = () => unfinishedTests > 0;

async function evaluate(block, code) {
  const operations = countOperations();
  fs.writeFileSync(block.module, code);
  await origin.run(block, () => import(pathToFileURL(block.module).href));
  await Promise.all(block.promises);
  await settle(PATIENCE_MS, { block, operations, isBusy: isTesting });
}

// `node:test` sets the exit code too, and its failures have been charged already.
function takeExitCode(owners) {
  const status = owners.some((block) => block.hasFailedTest) ? 0 : Number(process.exitCode ?? 0);
  process.exitCode = undefined;
  return status;
}

// Let a name be assigned without a declaration. Until it is, reading it fails as it would in a script.
function allowGlobal(name) {
  if (name in globalThis) return;
  Object.defineProperty(globalThis, name, {
    configurable: true,
    get() {
      throw new ReferenceError(`${name} is not defined`);
    },
    set(value) {
      Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
    },
  });
}

// Take back the names that a block did not get far enough to give a value.
function withdrawNames(block) {
  for (const [name, before] of block.hidden) {
    try {
      if (globalThis[name] !== undefined) continue;
    } catch {
      // Its `let` or `const` was not reached.
    }
    if (before) Object.defineProperty(globalThis, name, before);
    else delete globalThis[name];
  }
}

async function run(request) {
  const block = (current = new Block(request));
  blocks.set(block.name, block);
  if (request.source !== null) fs.writeFileSync(block.file, request.source);
  request.globals.forEach(allowGlobal);
  process.argv[1] = globalThis.__filename = block.file;
  evaluate(block, request.code).then(block.end, (error) => block.stop(error === EXITED ? null : describeFailure(error)));
  await block.ended;
  fs.rmSync(block.module, { force: true });
  if (block.hasStopped) withdrawNames(block);
  const endedEarly = block.hasExited && block.lastStatement !== null && !block.marks.has(block.lastStatement);
  const status = takeExitCode([block]);
  return { status, ...block.takeFailure(), claims: [...block.claims.values()], ended_early: endedEarly };
}

// Wait for the work of one block, or else end the page as node would end a script.
async function finish({ finish: name, seconds }) {
  const block = blocks.get(name);
  // An interval may print what the page shows, and then end itself.
  await settle(seconds * 1000, { block, intervals: !!block, isBusy: isTesting });
  if (block) return { ...block.takeFailure() };
  emitSafely("beforeExit");
  await settle(PATIENCE_MS, { isBusy: isTesting });
  emitSafely("exit");
  return { status: takeExitCode([...blocks.values()]) };
}

// Each listener is charged to the block that added it.
const listenerOrigins = new WeakMap();

function emitSafely(event) {
  for (const listener of process.rawListeners(event)) {
    const block = listenerOrigins.get(listener.listener ?? listener);
    if (!block) continue;
    origin.run(block, () => {
      try {
        listener.call(process, 0);
        const status = takeExitCode([...blocks.values()]);
        if (status) block.stop({ status });
      } catch (error) {
        charge(error);
      }
    });
  }
}

function imitateScript() {
  process.argv.splice(2);
  process.execArgv.splice(0);
  const module = { exports: {} };
  const require = Object.assign(createRequire(path.join(folder, "page.js")), { main: module });
  Object.assign(globalThis, { require, module, exports: module.exports, __dirname: folder });
  Object.defineProperty(globalThis, "__arena", { value: helpers });
  console.assert = (holds, ...said) => {
    if (!holds) charge(new Error(`Assertion failed ${format(...said)}`.trim()));
  };
  process.exit = exit;
  process.on("uncaughtException", (error) => charge(error, "uncaughtException"));
  process.on("unhandledRejection", (error) => charge(error, "unhandledRejection"));
  process.on("SIGINT", () => current.stop(describeFailure(new Error("interrupted"))));
  process.on("newListener", (event, listener) => listenerOrigins.set(listener, origin.getStore()));
}

const token = process.argv[2];
imitateScript();
for await (const line of readline.createInterface({ input: new net.Socket({ fd: 3, writable: false }) })) {
  const request = parse(line);
  const reply = await ("finish" in request ? finish(request) : run(request));
  const late = [...blocks.values()].filter((block) => block.hasNews).map((block) => block.report());
  write(`\n${token} ${stringify({ ...reply, late })}\n`);
}
