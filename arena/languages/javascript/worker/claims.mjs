// Compare what a block's comments claim with what its code did. Each function returns a `Claim` as JSON.
import { format, inspect, isDeepStrictEqual } from "node:util";

// A block may give any of these names to something of its own.
const { Array, Error, Object, String } = globalThis;
const WHOLE = { depth: null, breakLength: Infinity, compact: true, maxArrayLength: null, maxStringLength: null };

// A literal cannot give an object a class, so only its fields count. Null means that no literal can show the value.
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

function withValue({ line, shown }, holds, value) {
  const literal = asLiteral(value);
  return { line, shown, holds, actual: inspect(literal ? literal.value : value, WHOLE), is_literal: !!literal };
}

export function compareValue(claim, literal, value) {
  return withValue(claim, isSame(value, literal), value);
}

export function comparePrinted(claim, literal, values) {
  const text = format(...values);
  const isOne = values.length === 1;
  const holds = text === claim.shown || text === literal || (isOne && isSame(values[0], literal));
  return withValue(claim, holds, isOne ? values[0] : text);
}

export function describeError(error) {
  return error instanceof Error ? `${error.name}: ${error.message}` : `Uncaught ${inspect(error)}`;
}

// A missing name or method is a fault of the page, whatever else the line was meant to throw.
export function isOwnFault(claim, error) {
  if (claim.message || !(error instanceof Error)) return false;
  if (error.name === "ReferenceError") return claim.type !== "ReferenceError";
  return error.name === "TypeError" && /is not a (function|constructor)$/.test(error.message);
}

export function compareError({ line, shown, type, message }, error) {
  const types = [error?.name];
  for (let link = Object(error); link; link = Object.getPrototypeOf(link)) types.push(link.constructor?.name);
  const said = error instanceof Error ? String(error.message) : inspect(error);
  const pieces = message.split(/\.\.\.|…/).map((piece) => piece.trim().replace(/\.$/, ""));
  // Some libraries put their messages into JSON.
  const hasMessage = pieces.every((piece) => said.includes(piece) || said.replaceAll('\\"', '"').includes(piece));
  const holds = (!type || types.includes(type)) && hasMessage;
  return { line, shown, holds, actual: `throws ${describeError(error)}`, is_literal: false };
}

// This is for a line that was said to throw, and returned.
export function compareReturned({ line, shown, strength }, value) {
  const isRefusal = value === false || value === null || [value?.success, value?.ok, value?.valid].includes(false);
  const holds = strength === "refuses" && (isRefusal || !!value?.error || value instanceof Error);
  return { line, shown, holds, actual: `returns ${inspect(value, { breakLength: Infinity })}`, is_literal: false };
}
