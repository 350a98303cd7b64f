// Usage: node probe.mjs REGISTRY SCRATCH PYTHON READ_TOKEN EXPORTS
//
// This asks a registry for its commands, and writes the answer to SCRATCH/answer.json. EXPORTS is JSON that names
// the module which exports each of the site's other lists.
//
// The registry's code runs here. Its writes through node:fs are recorded and not made, except in the build
// folder, which lies in SCRATCH. That guards against accidents, not against a hostile registry.
import childProcess from 'node:child_process'
import fs from 'node:fs'
import module from 'node:module'
import os from 'node:os'
import { join, resolve } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'

const [registry, scratch, python, readToken, exporters] = process.argv.slice(2)
const build = join(scratch, 'build')
const real = { ...fs }
// For each call that changes the disk, this gives the positions of the arguments that name what it changes.
const CHANGES = {
  appendFile: [0], chmod: [0], chown: [0], copyFile: [1], cp: [1], link: [1], lutimes: [0], mkdir: [0], mkdtemp: [0],
  rename: [0, 1], rm: [0], rmdir: [0], symlink: [1], truncate: [0], unlink: [0], utimes: [0], writeFile: [0],
}
let effects = []
let loaded = false
// node's own functions call one another, and only the outermost call is the registry's.
let busy = false

const pathOf = (file) => resolve(file instanceof URL ? fileURLToPath(file) : String(file))
const inBuild = (path) => `${path}/`.startsWith(`${build}/`)

// Replace `owner[name]` with `observer(args, proceed)`, where `proceed()` makes the original call.
function watch(owner, name, observer) {
  const original = owner[name]
  if (!original) return
  owner[name] = (...args) => {
    if (busy || typeof args[0] === 'number') return original(...args)
    busy = true
    try {
      return observer(args, () => original(...args))
    } finally {
      busy = false
    }
  }
}

// Record a change to the disk, and make it only if it stays in the build folder.
function recordChange(call, args, proceed, skip) {
  const paths = CHANGES[call].map((index) => pathOf(args[index]))
  let text = ''
  if (['writeFile', 'appendFile'].includes(call)) text = Buffer.from(args[1]).toString()
  if (['copyFile', 'cp', 'symlink'].includes(call)) text = pathOf(args[0])
  let mode = call === 'chmod' ? args[1] : args[2]?.mode
  if (typeof mode === 'number') mode = mode.toString(8)
  effects.push({ call, path: paths[0], text, mode: mode ?? '' })
  // A link would lead later writes out of the build folder.
  const mayMakeLink = ['link', 'symlink', 'cp'].includes(call)
  if (mayMakeLink || !paths.every(inBuild)) return skip()
  return proceed()
}

// Record a read that a command may depend on. `wrap` gives a made-up result the form that the call returns.
function recordRead(call, args, proceed, wrap) {
  const path = pathOf(args[0])
  if (!loaded) return proceed()
  if (call === 'readFile' && inBuild(path) && real.existsSync(path)) return proceed()
  effects.push({ call, path, text: '', mode: '' })
  if (call !== 'readFile' || (!inBuild(path) && real.existsSync(path))) return proceed()
  // A command has yet to make this file. The token shows where its content ends up.
  const token = `${readToken.replace('@', Buffer.from(path).toString('hex'))}\n`
  const wantsText = args[1]?.encoding ?? typeof args[1] === 'string'
  return wrap(wantsText ? token : Buffer.from(token))
}

function refuse(what) {
  throw new Error(`it ${what}, which the import does not allow`)
}

function intercept() {
  for (const call of Object.keys(CHANGES)) {
    watch(fs, `${call}Sync`, (args, proceed) => recordChange(call, args, proceed, () => undefined))
    watch(fs.promises, call, (args, proceed) => recordChange(call, args, proceed, async () => undefined))
    watch(fs, call, (args, proceed) => recordChange(call, args, proceed, () => process.nextTick(args.at(-1), null)))
  }
  for (const call of ['readFile', 'readdir', 'exists', 'stat', 'access']) {
    watch(fs, `${call}Sync`, (args, proceed) => recordRead(call, args, proceed, (value) => value))
    watch(fs.promises, call, (args, proceed) => recordRead(call, args, proceed, async (value) => value))
  }
  const writing = fs.constants.O_WRONLY | fs.constants.O_RDWR
  for (const [owner, name] of [[fs, 'openSync'], [fs, 'open'], [fs.promises, 'open']]) {
    watch(owner, name, ([file, flags], proceed) => {
      const isForWriting = typeof flags === 'string' ? /[wa+]/.test(flags) : flags & writing
      if (isForWriting) refuse(`opens ${file} to write`)
      return proceed()
    })
  }
  watch(fs, 'createWriteStream', ([file]) => refuse(`opens ${file} to write`))
  for (const name of ['exec', 'execSync', 'execFile', 'execFileSync', 'fork', 'spawn', 'spawnSync']) {
    watch(childProcess, name, ([program], proceed) => (loaded ? refuse(`starts ${program} itself`) : proceed()))
  }
  noticeMachine()
  module.syncBuiltinESMExports()
}

// Record each look at the platform or the environment. A command that was made from one may be right for
// this machine alone.
function noticeMachine() {
  const notice = (what, value, isOutermost = !busy) => {
    if (loaded && isOutermost) effects.push({ call: 'machine', path: what, text: '', mode: '' })
    return value
  }
  for (const name of ['arch', 'availableParallelism', 'cpus', 'hostname', 'machine', 'platform', 'tmpdir', 'type']) {
    watch(os, name, (_, proceed) => notice(`os.${name}()`, proceed(), true))
  }
  for (const name of ['arch', 'platform']) {
    const value = process[name]
    Object.defineProperty(process, name, { get: () => notice(`process.${name}`, value) })
  }
  process.env = new Proxy(process.env, {
    get: (env, name) => (typeof name === 'string' && name !== 'HOME' ? notice(`$${name}`, env[name]) : env[name]),
    set: (env, name, value) => Reflect.set(env, name, value),
  })
}

// Call a function of the registry, and return its value or its error, with the effects that it had.
async function attempt(call) {
  effects = []
  try {
    return { value: (await call()) ?? null, effects }
  } catch (error) {
    return { error: String(error?.message ?? error), effects }
  }
}

async function probeEntry(entry) {
  busy = true
  real.rmSync(build, { recursive: true, force: true })
  real.mkdirSync(build)
  busy = false
  const { prepare, run, ...fields } = entry ?? {}
  return {
    fields,
    keys: Object.keys(fields),
    prepare: await attempt(() => (prepare === undefined ? [] : entry.prepare(build))),
    run: await attempt(() => entry.run(build)),
  }
}

async function probeRegistry() {
  const { ARTIFACTS, arenaWorktree } = await import(pathToFileURL(registry))
  if (!Array.isArray(ARTIFACTS)) throw new Error('it exports no list named ARTIFACTS')
  if (typeof arenaWorktree !== 'function') throw new Error('it exports no function named arenaWorktree')
  const onLoad = effects
  const exported = {}
  for (const [name, file] of Object.entries(JSON.parse(exporters))) {
    exported[name] = await attempt(async () => {
      const value = (await import(pathToFileURL(file)))[name]
      return value instanceof Map ? Object.fromEntries(value) : value
    })
    onLoad.push(...effects)
  }
  loaded = true
  const entries = []
  for (const entry of ARTIFACTS) entries.push(await probeEntry(entry))
  const slugs = new Set(entries.map((entry) => entry.fields.slug))
  for (const list of [exported.KNOWN_DRIFT, exported.NOT_IN_THE_ARENA]) {
    for (const key of Object.keys(list?.value ?? {})) slugs.add(key.split(':')[0])
  }
  const folders = {}
  for (const slug of slugs) {
    folders[slug] = {
      run: await attempt(() => arenaWorktree(slug)),
      quoted: await attempt(() => exported.checkoutFor?.value?.(slug)),
    }
  }
  return { node: process.execPath, onLoad, entries, exported, folders }
}

if (!process.features.typescript) module.register?.('./hooks.mjs', import.meta.url, { data: { python } })
intercept()
const result = await probeRegistry().catch((error) => ({
  error: String(error?.message ?? error),
  code: error?.code ?? error?.name,
  version: process.version,
}))
busy = true
real.writeFileSync(join(scratch, 'answer.json'), JSON.stringify(result))
// A timer of the registry's must not keep node waiting.
process.exit(0)
