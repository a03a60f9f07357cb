// Loaded before the program. Until its stdin ends, every timer of under a minute is due at once, as if the producer took
// that long. A longer one is the patience for an interpreter's start.
// Once the program reads stdin, and the timers that it set have had their turn, this says so on stderr.
const { setTimeout } = globalThis;
let waiting = true;
globalThis.setTimeout = (task, ms, ...args) => setTimeout(task, waiting && !(ms >= 60_000) ? 0 : ms, ...args);
process.stdin.once("end", () => {
  waiting = false;
});
process.stdin.on("newListener", function announce(event) {
  if (event !== "readable" && event !== "data") return;
  process.stdin.off("newListener", announce);
  setImmediate(() => setTimeout(() => process.stderr.write("reading\n"), 0));
});
