// These module hooks load TypeScript on a node with no type stripping of its own.
import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'

let python

export function initialize(data) {
  python = data.python
}

export async function load(url, context, next) {
  if (!url.startsWith('file:') || !/\.m?ts$/.test(new URL(url).pathname)) return next(url, context)
  const file = fileURLToPath(url)
  const eraser = ['-P', '-m', 'arena.languages.typescript.erase']
  const erased = spawnSync(python, eraser, { input: readFileSync(file), encoding: 'utf8', maxBuffer: 2 ** 28 })
  if (erased.status !== 0) throw new Error(`${file}: ${erased.error?.message ?? erased.stderr.trim()}`)
  return { format: 'module', source: erased.stdout, shortCircuit: true }
}
