// NODE_OPTIONS loads this into every node of a watched run. It sets a breakpoint on each statement of the watched
// files, which leaves a mark and removes itself. No code is changed, so it also works on what a compiler made of them.
// `probe.py` describes the files in statements.json. Lines and columns count from 0, and columns in UTF-16 units.
"use strict";

// These are taken now, since a test may fake them later.
const { appendFileSync, readFileSync, realpathSync } = require("node:fs");
const { SourceMap } = require("node:module");
const { dirname, isAbsolute, resolve } = require("node:path");
const { fileURLToPath } = require("node:url");

const folder = process.env.ARENA_NODE_MARKS;
const marksOfBreakpoints = new Map();
let session, watched;

function mark(name) {
  appendFileSync(`${folder}/${name}`, "");
}

// A session in the same thread answers at once.
function ask(method, parameters) {
  let answer;
  session.post(method, parameters, (error, result) => (answer = result));
  return answer;
}

function toPath(url, base = "/") {
  return url.startsWith("file:") ? fileURLToPath(url) : resolve(base, url);
}

function findWatched(path) {
  try {
    return watched[path] ?? watched[realpathSync(path)];
  } catch {
    return undefined;
  }
}

// Return the watched files that a script holds, and a function from a place in the script to a place in them.
function findOrigins({ sourceMapURL, length }, path) {
  const own = findWatched(path);
  const asWritten = { files: [own], locate: (line, column) => [own, line, column] };
  // Another length means that a loader has changed the text.
  if (own && (length === own.length || length === own.length - own.byteOrderMark)) return asWritten;
  if (!sourceMapURL) {
    // Node adds a line when it strips types.
    return own && path.endsWith("ts") && length > own.length && length < own.length + path.length + 60 ? asWritten : {};
  }
  const isInline = sourceMapURL.startsWith("data:");
  const mapPath = isInline ? path : toPath(decodeURI(sourceMapURL), dirname(path));
  const payload = JSON.parse(isInline ? Buffer.from(sourceMapURL.split(",")[1], "base64") : readFileSync(mapPath));
  const base = toPath(payload.sourceRoot ?? "", dirname(mapPath));
  const sources = new Map(payload.sources.map((source) => [source, findWatched(toPath(source, base))]));
  const files = [...sources.values()].filter(Boolean);
  const map = files.length ? new SourceMap(payload) : undefined;
  function locate(line, column) {
    const entry = map.findEntry(line, column);
    return entry.generatedLine === line ? [sources.get(entry.originalSource), entry.originalLine, entry.originalColumn] : [];
  }
  return { files, locate };
}

// V8 gives at most a thousand places at a time.
function* listPlaces(scriptId) {
  let start = { scriptId, lineNumber: 0, columnNumber: 0 };
  for (;;) {
    const { locations } = ask("Debugger.getPossibleBreakpoints", { start });
    // The place where a function returns belongs to none of its statements.
    yield* locations.filter((location) => location.type !== "return");
    if (locations.length < 1000) return;
    start = { ...locations.at(-1), columnNumber: locations.at(-1).columnNumber + 1 };
  }
}

// Statements are listed in the order of the text, so the last one around a place is the innermost.
function findStatement(file, line, column) {
  const isAfter = (row, offset) => line > row || (line === row && column >= offset);
  return file.statements.findLastIndex(([row, offset, endRow, end]) => isAfter(row, offset) && !isAfter(endRow, end));
}

function watchScript({ params: script }) {
  if (!script.url.startsWith("file:") && !isAbsolute(script.url)) return;
  const path = toPath(script.url);
  if (path.includes("/node_modules/") && !watched[path]) return;
  const { files, locate } = findOrigins(script, path);
  if (!files?.length) return;
  const armed = new Set();
  for (const location of listPlaces(script.scriptId)) {
    const [file, line, column] = locate(location.lineNumber, location.columnNumber);
    const number = file ? findStatement(file, line, column) : -1;
    if (number < 0 || armed.has(file.prefix + number)) continue;
    const breakpoint = ask("Debugger.setBreakpoint", { location });
    if (!breakpoint) continue;
    armed.add(file.prefix + number);
    marksOfBreakpoints.set(breakpoint.breakpointId, file.prefix + number);
  }
  appendFileSync(`${folder}/armed`, `\n${[...armed].join("\n")}\n`);
  for (const file of files) mark(`${file.prefix}loaded`);
}

function leaveMarks({ params }) {
  for (const breakpointId of params.hitBreakpoints ?? []) {
    mark(marksOfBreakpoints.get(breakpointId));
    ask("Debugger.removeBreakpoint", { breakpointId });
  }
}

// Watching must never be what makes a program fail. A file that cannot be watched gives no evidence.
function quietly(action) {
  return (argument) => {
    try {
      action(argument);
    } catch {}
  };
}

quietly(() => {
  watched = JSON.parse(readFileSync(`${folder}/statements.json`, "utf8"));
  session = new (require("node:inspector").Session)();
  session.connect();
  session.on("Debugger.scriptParsed", quietly(watchScript));
  session.on("Debugger.paused", quietly(leaveMarks));
  ask("Debugger.enable");
  mark("watching");
})();
