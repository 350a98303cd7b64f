// 37 artifacts over 8 slugs, in the shape of libtmux.org's registry. Each slug has the build shape of its
// language, played by sh. Every prepare command logs itself through the site's count.sh.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { checkout, PORTS } from './ports.ts'

const site = fileURLToPath(new URL('..', import.meta.url))

export const arenaWorktree = (slug) => join(site, checkout(PORTS.find((port) => port.slug === slug)))

const step = (label, script = ':', ...words) => ({
  cwd: '.',
  command: ['sh', '-c', `sh "$0" ${label} && ${script}`, join(site, 'count.sh'), ...words],
})
const start = (...words) => ({ cwd: '.', command: ['sh', ...words] })

const SHAPES = {
  py: (file, n) => {
    const pages = n === 1 ? ['docs/1.md', 'docs/shared.md'] : [`docs/${n}.md`]
    return {
      runs: pages.map((page) => `py:page:${page}`),
      sources: pages,
      prepare: () => [],
      run: () => start('adapter.sh', ...pages),
    }
  },
  ts: (file, n) => ({
    prepare: () => [
      step('ts install', 'mkdir -p out'),
      step('ts compile', 'cp adapter.sh out/'),
      ...(n === 6 ? [step('ts extra')] : []),
    ],
    run: () => ({ cwd: 'out', command: ['sh', 'adapter.sh'] }),
  }),
  rs: (file, n) => ({
    prepare: (build) => [step(`rs build ${n}`, 'cp adapter.sh "$1/example"', build)],
    run: (build) => start(join(build, 'example')),
  }),
  go: (file, n) => ({
    prepare: (build) => [
      step('go download'),
      { ...step(`go vet ${n}`, 'test -f "$1"', `${n}.sh`), cwd: 'examples' },
      step(`go build ${n}`, 'cp adapter.sh "$1"', join(build, 'example.test')),
    ],
    run: (build) => start(join(build, 'example.test')),
  }),
  java: () => ({
    prepare: (build) => {
      writeFileSync(join(build, 'init.sh'), `echo "$PWD/adapter.sh" > '${join(build, 'classpath.txt')}'\n`)
      return [step('java classpath', 'sh "$1"', join(build, 'init.sh'))]
    },
    run: (build) => start(readFileSync(join(build, 'classpath.txt'), 'utf8').trim()),
  }),
  dotnet: () => ({
    prepare: () => [step('dotnet build')],
    run: () => start(join(arenaWorktree('dotnet'), 'adapter.sh')),
  }),
  cxx: (file, n) => ({
    prepare: (build) => [
      step('cxx configure', 'cp adapter.sh "$1/cache"', build),
      step(`cxx target ${n}`, `cp "$1/cache" "$1/example${n}"`, build),
    ],
    run: (build) => start(join(build, `example${n}`)),
  }),
  swift: (file) => ({ prepare: () => [step('swift build')], run: () => start(file) }),
}

export const ARTIFACTS = PORTS.flatMap(({ slug, language, examples }) =>
  Array.from({ length: examples }, (_, index) => ({
    slug,
    artifact: `${language}-example-${index + 1}`,
    runs: [`${slug}:examples/${index + 1}.sh`],
    tools: ['sh'],
    ...SHAPES[slug](`examples/${index + 1}.sh`, index + 1),
  })),
)
