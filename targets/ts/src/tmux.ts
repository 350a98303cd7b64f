import { execFileSync } from "node:child_process";

/** How to reach a tmux server. The default is the user's own. */
export class Server {
  constructor(
    private readonly program = "tmux",
    private readonly socket?: string,
  ) {}

  /** Sends one command, and returns what it printed. */
  run(...command: string[]): string {
    const flags = this.socket ? ["-S", this.socket] : [];
    return execFileSync(this.program, [...flags, ...command], { encoding: "utf8" }).trimEnd();
  }
}
