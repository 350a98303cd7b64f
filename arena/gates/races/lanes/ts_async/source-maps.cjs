// Jest and Vitest compile each file themselves and run it through `node:vm`, whose source maps Node leaves out of
// its coverage. This module writes them to `source-maps.PID`, in the form of Node's "source-map-cache".
"use strict";

const { appendFileSync } = require("node:fs");
const { dirname, resolve } = require("node:path");
const { pathToFileURL } = require("node:url");
const { takeCoverage } = require("node:v8");
const vm = require("node:vm");

const INLINE_MAP = /^\/\/# sourceMappingURL=data:application\/json;(?:charset=utf-8;)?base64,([\w+/=]+)/;
const BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// A segment of a source map that only moves this many columns on.
function skipColumns(count) {
  let segment = "";
  for (let rest = count * 2; rest > 0; rest >>>= 5) segment += BASE64[(rest & 31) | (rest > 31 ? 32 : 0)];
  return segment;
}

function readInlineMap(code) {
  try {
    const comment = INLINE_MAP.exec(code.slice(code.lastIndexOf("//# sourceMappingURL=")));
    const map = JSON.parse(Buffer.from(comment[1], "base64"));
    return map.sources.every((source) => typeof source === "string") ? map : undefined;
  } catch {
    // With no map, or a broken one, the file gives no evidence. It must still run.
    return undefined;
  }
}

// Vitest ends its workers with this signal, and Node writes coverage only when it exits by itself.
function takeCoverageAndEnd() {
  takeCoverage();
  process.off("SIGTERM", takeCoverageAndEnd);
  if (!process.listenerCount("SIGTERM")) process.kill(process.pid, "SIGTERM");
}

module.exports = function recordSourceMaps(folder, isOwnFile) {
  let isListening = false;

  function record(code, options) {
    const file = options?.filename;
    if (typeof file !== "string" || !isOwnFile(file)) return;
    const map = readInlineMap(code);
    if (!map) return;
    const toUrl = (source) => (source.startsWith("file:") ? source : pathToFileURL(resolve(dirname(file), source)));
    // A runner that wraps the code says by how much that moved the first line.
    const mappings = `${skipColumns(-(options.columnOffset ?? 0))},${map.mappings}`;
    const entry = {
      data: { sources: map.sources.map(toUrl), mappings },
      lineLengths: code.split("\n").map((line) => line.length),
    };
    appendFileSync(`${folder}/source-maps.${process.pid}`, `${JSON.stringify({ [pathToFileURL(file)]: entry })}\n`);
    if (!isListening) process.on("SIGTERM", takeCoverageAndEnd);
    isListening = true;
  }

  for (const name of ["compileFunction", "runInContext", "runInThisContext", "Script"]) {
    vm[name] = new Proxy(vm[name], {
      apply(original, self, args) {
        record(args[0], args.at(-1));
        return Reflect.apply(original, self, args);
      },
      construct(original, args, target) {
        record(args[0], args.at(-1));
        return Reflect.construct(original, args, target);
      },
    });
  }
};
