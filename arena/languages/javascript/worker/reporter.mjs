// This is the reporter of `node:test`. It prints nothing, and hands each event to the worker.
export default async function* report(events) {
  for await (const event of events) globalThis.__arena.noteTest(event);
}
