// The ts-async detector. NODE_OPTIONS loads it into every Node of a run. stress.py describes its journal.
"use strict";

const { createHook } = require("node:async_hooks");
const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");
const { Server } = require("node:net");
const { relative } = require("node:path");
const { fileURLToPath } = require("node:url");
const { inspect } = require("node:util");
const recordSourceMaps = require("./source-maps.cjs");

// Taken now, since a test may fake them later.
const { setInterval, setTimeout } = globalThis;
const { appendFileSync } = fs;
const { hrtime } = process;

const { top, scale, test } = JSON.parse(process.env.ARENA_RACE_SETTINGS ?? "{}");
const JOURNAL = `${process.env.ARENA_RACE_RUN}/journal.${process.pid}`;
const SEED = Number(process.env.ARENA_RACE_SCHEDULE);
const GRACE_MS = 2000 * scale;
// A timer this short ends by itself before anyone would call the process hung.
const BRIEF_MS = 60_000;
const LONGEST_DELAY_MS = 45;
// A stack costs microseconds, and a program may make millions of promises.
const MOST_PROMISE_STACKS = 50_000;
const HANDLES = {
  Timeout: "a timer",
  Server: "a server",
  TCPWRAP: "a socket",
  UDPWRAP: "a socket",
  FSEVENTWRAP: "a file watcher",
  STATWATCHER: "a file watcher",
  PROCESSWRAP: "a child process",
  WORKER: "a worker",
};
const FRAME = /^\s+at (?:async )?(?:(.+?) \()?((?:\/|file:|node:).*?):(\d+):\d+\)?$/;

const handles = new Map();
const promises = new WeakMap();
// Those of node:test, which are async resources. The first is the root, which ends only with the process.
const tests = [];
let promiseStacks = 0;
let isOurs = false;
let idleSince;

const now = () => Number(hrtime.bigint()) / 1e6;

function record(record, fields) {
  appendFileSync(JOURNAL, `${JSON.stringify({ record, ...fields })}\n`);
}

// V8 formats and maps the stack only when it is first read.
function here() {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 40;
  const error = new Error();
  Error.stackTraceLimit = limit;
  return error;
}

function framesOf(error) {
  return String(error?.stack)
    .split("\n")
    .map((line) => FRAME.exec(line))
    .filter((frame) => frame && frame[2] !== __filename)
    .map(([, name, file, line]) => [file.startsWith("file:") ? fileURLToPath(file) : file, +line, name ?? ""]);
}

const isOwn = ([file]) => file.startsWith(`${top}/`) && !file.includes("/node_modules/", top.length);
const isTest = (frame) => isOwn(frame) && new RegExp(test).test(relative(top, frame[0]));

function unseen(start) {
  isOurs = true;
  try {
    return start();
  } finally {
    isOurs = false;
  }
}

function onInit(id, type, _, resource) {
  if (type === "PROMISE") {
    if (promiseStacks++ < MOST_PROMISE_STACKS) promises.set(resource, here());
  } else if (type === "Test") {
    tests.push(resource);
    idleSince = undefined;
  } else if (Object.hasOwn(HANDLES, type) && !isOurs) {
    handles.set(id, { type, resource, created: here(), at: now() });
  }
}

// The project's handles that keep the process alive, and will not end by themselves.
function holding() {
  const open = [];
  for (const [id, handle] of handles) {
    const { type, resource, created, at } = handle;
    if (resource._destroyed) handles.delete(id);
    if (resource._destroyed || !resource.hasRef?.()) continue;
    // A brief timer that was set long after the tests is a loop that sets itself again.
    const isLate = at > (idleSince ?? Infinity) + GRACE_MS / 2;
    if (type === "Timeout" && !resource._repeat && resource._idleTimeout < BRIEF_MS && !isLate) continue;
    if ((handle.stack ??= framesOf(created)).some(isOwn)) open.push(handle);
  }
  return open;
}

function reportLeaks(leaks) {
  for (const { type, stack } of leaks) {
    const message = `${HANDLES[type]} was still open after the last test`;
    record("defect", { kind: "leaked-handle", message, accesses: [["opened", stack]], silent: true });
  }
}

function look() {
  const open = holding();
  const accesses = open.map(({ type, stack }) => [`opened ${HANDLES[type]}`, stack]);
  record("stuck", { kind: "hang", message: "these were still open at the deadline", accesses });
  const isBusy = tests.length < 2 || tests.some((each, n) => n && each.startTime && !each.endTime);
  idleSince = isBusy ? undefined : (idleSince ?? now());
  if (open.length && now() - idleSince > GRACE_MS) {
    // Node would wait for ever. The exit reports the handles.
    process.exit(tests.some((each, n) => n && each.endTime && each.passed === false && !each.isTodo) ? 1 : 0);
  }
}

// A server's handle may be made only after a name is looked up, when the project is no longer on the stack.
function watchServers() {
  Server.prototype.listen = new Proxy(Server.prototype.listen, {
    apply(listen, server, args) {
      onInit(server, "Server", 0, { hasRef: () => server._handle?.hasRef?.() });
      return Reflect.apply(listen, server, args);
    },
  });
}

function watchRejections() {
  const emit = process.emit;
  // A listener would stop Node from ending the process, as it otherwise does.
  process.emit = function (event, reason, promise) {
    if (event === "unhandledRejection") {
      const said = (reason instanceof Error ? String(reason) : inspect(reason)).slice(0, 200);
      const raised = framesOf(reason);
      const created = framesOf(promises.get(promise));
      const accesses = [["raised", raised], ["promise created", created]];
      record("defect", { kind: "unhandled-rejection", message: `nothing handled ${said}`, accesses });
    }
    return emit.apply(this, arguments);
  };
}

let calls = 0;

// How long to hold back the result of this call: nothing in a plain run, or for a call that is not the project's.
function delay() {
  if ((calls && !SEED) || !framesOf(here()).some(isOwn)) return 0;
  if (!calls++) record("watched", { can_perturb: true });
  let random = Math.imul(SEED, 0x9e3779b1) + calls;
  for (let round = 0; round < 3; round++) random = Math.imul(random ^ (random >>> 15), 0x85ebca6b);
  // Delays grow shorter in a busy process, so that it stays quick.
  return SEED ? (((random >>> 8) / 2 ** 24) * LONGEST_DELAY_MS) / (1 + calls / 50) : 0;
}

const later = (ms, action) => unseen(() => setTimeout(action, ms));

// Only I/O is delayed. Its results may come in any order, while that of timers and microtasks is promised.
function perturb(owner, name, { byCallback = false } = {}) {
  owner[name] = new Proxy(owner[name], {
    apply(original, self, args) {
      const [ms, callback] = [delay(), args.at(-1)];
      if (ms >= 1 && byCallback && typeof callback === "function") {
        args = [...args.slice(0, -1), (...results) => later(ms, () => callback(...results))];
      }
      const result = Reflect.apply(original, self, args);
      return ms >= 1 && result instanceof Promise ? result.finally(() => new Promise((go) => later(ms, go))) : result;
    },
  });
}

if (process.env.ARENA_RACE_RUN) {
  record("watched");
  watchRejections();
  watchServers();
  for (const name of Object.keys(fs.promises).filter((name) => fs[name] && fs[`${name}Sync`])) {
    perturb(fs.promises, name);
    perturb(fs, name, { byCallback: true });
  }
  if (globalThis.fetch) perturb(globalThis, "fetch");
  recordSourceMaps(process.env.ARENA_RACE_RUN, (file) => isOwn([file]));
  syncBuiltinESMExports();
  setInterval(look, 250).unref();
  // A runner may force the exit. A program that a test starts may do so rightly, with its server open.
  process.on("exit", () => reportLeaks(holding().filter(({ stack }) => tests.length || stack.some(isTest))));
  createHook({ init: onInit, destroy: (id) => handles.delete(id) }).enable();
}
