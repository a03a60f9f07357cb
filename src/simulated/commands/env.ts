import { quoted } from "../../provider/script-text.ts";
import type { Call, Tool } from "./call.ts";

function exported({ context }: Call): Map<string, string> {
  return new Map(Object.entries(context.exportedEnv ?? {}));
}

function list(call: Call, variables: Map<string, string>): void {
  for (const [name, value] of variables) call.print(`${name}=${value}\n`);
}

/** just-bash's `env` lists variables that were never exported, and does not export those that it sets. */
export const env: Tool = {
  name: "env",
  options: "i|ignore-environment u|unset=",
  ordered: true,
  async run(call) {
    const { options, operands } = call;
    const variables = exported(call);
    const dropped = options.has("i")
      ? [...variables.keys()].filter((name) => name !== "PATH" || operands.every((operand) => operand.includes("=")))
      : options.values("u");
    for (const name of dropped) variables.delete(name);
    const start = operands.findIndex((operand) => !/^[A-Za-z_]\w*=/.test(operand));
    const assigned = operands.splice(0, start < 0 ? Infinity : start);
    for (const pair of assigned) variables.set(pair.slice(0, pair.indexOf("=")), pair.slice(pair.indexOf("=") + 1));
    if (operands.length === 0) return list(call, variables);
    const steps = [
      dropped.length > 0 && ["unset", ...dropped],
      assigned.length > 0 && ["export", ...assigned],
      operands,
    ];
    const script = steps.flatMap((words) => (words ? words.map(quoted).join(" ") : [])).join("; ");
    call.adopt(await call.shell(`(${script})`, await call.read("-")));
  },
};

export const printenv: Tool = {
  name: "printenv",
  options: "",
  async run(call) {
    const variables = exported(call);
    if (call.operands.length === 0) list(call, variables);
    for (const name of call.operands) {
      if (variables.has(name)) call.print(`${variables.get(name)}\n`);
      else call.exitCode = 1;
    }
  },
};
