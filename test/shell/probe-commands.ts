import { writeSync } from "node:fs";
import { defineCommand } from "just-bash";

// Commands for tests, which tell or do what no script can. They run in the interpreter's process.

const say = (text) => ({ stdout: `${text}\n`, stderr: "", exitCode: 0 });
const { pid } = process;
const kill = process.kill.bind(process);
const secret = process.env.SERVER_SECRET;
const held = [];
let count = 0;

export default [
  defineCommand("pid", async () => say(pid)),
  defineCommand("count", async () => say(++count)),
  defineCommand("secret", async () => say(secret)),
  defineCommand("paths", async (_args, { fs }) =>
    say(fs.getAllPaths().filter((path) => path.startsWith("/workspace/"))),
  ),
  defineCommand("crash", async () => say(kill(pid, "SIGKILL"))),
  defineCommand("trace", async (_args, { trace }) => {
    trace({ category: "probe", name: "trace", durationMs: 0 });
    return { stdout: "", stderr: "", exitCode: 0 };
  }),
  defineCommand("overstep", async () => ({ stdout: new Function("return ''")(), stderr: "", exitCode: 0 }), {
    trusted: false,
  }),
  // It writes bytes, given in hex, to a descriptor of the interpreter.
  defineCommand("scribble", async ([descriptor, hex]) => say(writeSync(Number(descriptor), Buffer.from(hex, "hex")))),
  defineCommand("spin", async () => {
    for (;;);
  }),
  // It holds this many MiB of buffers, which no heap limit counts, and then spins if asked to.
  defineCommand("hold", async ([mebibytes, then]) => {
    while (held.length < Number(mebibytes)) held.push(Buffer.alloc(2 ** 20, 1));
    while (then === "spin");
    return say("held");
  }),
];
