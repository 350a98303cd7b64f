// Know which block began the work that is going on, and wait for the work that blocks leave behind.
import { AsyncLocalStorage, createHook } from "node:async_hooks";
import { performance } from "node:perf_hooks";
import process from "node:process";
import { clearTimeout } from "node:timers";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";

const { Map } = globalThis;
const POLL_MS = 2;
const QUIET_MS = 50; // An open connection that has been silent for this long is taken to be idle.

export const origin = new AsyncLocalStorage();
const timers = new Map(); // For each timer that a block has set: that block, and when it is due.
let lastActivity = 0;

createHook({
  init(id, type, triggerId, resource) {
    const block = type !== "PROMISE" && origin.getStore();
    if (!block) return;
    lastActivity = performance.now();
    if (type === "Timeout") timers.set(resource, { block, due: lastActivity + resource._idleTimeout });
  },
}).enable();

export function countOperations() {
  return process.getActiveResourcesInfo().filter((kind) => /Immediate|Req|Process|Connect/.test(kind)).length;
}

function hasBusyConnection() {
  const isOpen = process.getActiveResourcesInfo().some((kind) => /TCPSocket|MessagePort/.test(kind));
  return isOpen && performance.now() - lastActivity < QUIET_MS;
}

function hasTimer({ block, intervals }, until) {
  for (const [timer, set] of timers) {
    if (timer._destroyed) timers.delete(timer);
    else if (timer.hasRef() && (intervals || !timer._repeat) && set.due < until) {
      if (!block || set.block === block) return true;
    }
  }
  return false;
}

// Wait for at most `milliseconds`, until only `operations` are left and no timer of `block` is due in that time.
// Without a block, every timer counts. `isBusy` names any further work.
export async function settle(milliseconds, { operations = 0, isBusy = () => false, ...wanted }) {
  const until = performance.now() + milliseconds;
  await nextTurn();
  while (performance.now() < until) {
    if (!(isBusy() || countOperations() > operations || hasTimer(wanted, until) || hasBusyConnection())) return;
    await sleep(POLL_MS);
  }
}

export function cancelTimers(block) {
  for (const [timer, set] of timers) if (set.block === block && timer.hasRef()) clearTimeout(timer);
}
