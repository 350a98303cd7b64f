// A second canonicaliser: reads JSON on stdin and prints the SHA-256 of its compact, key-sorted UTF-8 form.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

// UTF-8 bytes sort as code points do; JavaScript's own order is that of UTF-16 units.
const byCodePoint = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));

function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const member = (key) => `${JSON.stringify(key)}:${canonical(value[key])}`;
  return `{${Object.keys(value).sort(byCodePoint).map(member).join(",")}}`;
}

const text = canonical(JSON.parse(readFileSync(0, "utf8")));
console.log(createHash("sha256").update(text, "utf8").digest("hex"));
