// The little of node that is used here, so that there is no @types/node to download.

declare module "node:child_process" {
  export function execFileSync(file: string, args: string[], options: { encoding: "utf8" }): string;
}

declare const console: { log(line: string): void };
declare const process: { env: Record<string, string | undefined> };
