// Where each port is checked out. Its types are here to be erased.
import type { URL as Unused } from 'node:url'

export interface Port {
  readonly slug: string
  language: string
  examples: number
}
type Row = readonly [string, string, number]

const ROWS = [
  ['py', 'python', 4], ['ts', 'typescript', 6], ['rs', 'rust', 5], ['go', 'go', 6],
  ['java', 'java', 3], ['dotnet', 'csharp', 5], ['cxx', 'cpp', 4], ['swift', 'swift', 4],
] as const satisfies readonly Row[]

export const PORTS: readonly Port[] = ROWS.map(([slug, language, examples]: Row): Port => ({ slug, language, examples }))

export function checkout<T extends Pick<Port, 'slug'>>(port: T, suffix?: string): string {
  return `../ports/${port.slug}${suffix ?? ''}`
}
