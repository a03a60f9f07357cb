import type { Tool } from "./call.ts";
import { modeAfter } from "./file-status.ts";
import { walk } from "./walk.ts";

/** just-bash's `chmod` takes `-x` for an option, and lacks `X`. */
export const chmod: Tool = {
  name: "chmod",
  options: "R|recursive f|silent|quiet reference=",
  prepare(args) {
    const at = args.findIndex((arg) => /^-[rwxXst]+(?:[,+=-].*)?$/.test(arg));
    return at < 0 ? args : args.toSpliced(at, 0, "--");
  },
  async run(call) {
    const { options, fs } = call;
    const reference = options.value("reference");
    const notation =
      reference === undefined
        ? call.operands.shift()
        : ((await fs.stat(call.path(reference))).mode & 0o7777).toString(8);
    if (notation === undefined || call.operands.length === 0) throw new Error("missing operand");
    for (const operand of call.operands) {
      const root = await call.attempt(`cannot access '${operand}'`, () => fs.realpath(call.path(operand)));
      if (root === undefined) continue;
      for await (const { name, stat } of walk(call, root, () => options.has("R"))) {
        if (!stat.isSymbolicLink)
          await call.attempt(name, () => fs.chmod(name, modeAfter(notation, stat.mode, stat.isDirectory)));
      }
    }
  },
};

/** just-bash's `mkdir` lacks `-m`, and under `-v` names the wrong folders. */
export const mkdir: Tool = {
  name: "mkdir",
  options: "p|parents m|mode= v|verbose",
  async run(call) {
    const { options, fs } = call;
    if (call.operands.length === 0) throw new Error("missing operand");
    const [mode] = options.values("m").map((notation) => modeAfter(notation, 0o777, true));
    for (const name of call.operands) {
      await call.attempt(`cannot create directory '${name}'`, async () => {
        const steps =
          options.has("v") || mode !== undefined
            ? Array.from(name.matchAll(/[^/]+/g), (step) => name.slice(0, step.index + step[0].length))
            : [];
        const made: string[] = [];
        for (const step of steps) if (!(await call.stat(step))) made.push(step);
        await fs.mkdir(call.path(name), { recursive: options.has("p") });
        if (mode !== undefined && made.length > 0) await fs.chmod(call.path(name), mode);
        if (options.has("v")) for (const step of made) call.print(`mkdir: created directory '${step}'\n`);
      });
    }
  },
};
