import type { Call, Tool } from "./call.ts";

function list(call: Call, variables: Map<string, string>): void {
  for (const [name, value] of variables) call.print(`${name}=${value}${call.options.has("0") ? "\0" : "\n"}`);
}

/** just-bash's `env` lists variables that were never exported, and does not export those that it sets. */
export const env: Tool = {
  name: "env",
  options: "i|ignore-environment u|unset= C|chdir= 0|null",
  ordered: true,
  failure: 125,
  prepare: ([first, ...rest]) => (first === undefined ? [] : [first === "-" ? "-i" : first, ...rest]),
  async run(call) {
    const { options, operands } = call;
    const variables = new Map(options.has("i") ? [] : Object.entries(call.context.exportedEnv));
    for (const name of options.values("u")) variables.delete(name);
    const start = operands.findIndex((operand) => !operand.includes("="));
    for (const pair of operands.splice(0, start < 0 ? Infinity : start)) {
      variables.set(pair.slice(0, pair.indexOf("=")), pair.slice(pair.indexOf("=") + 1));
    }
    if (operands.length === 0) return list(call, variables);
    const folder = options.value("C");
    const cwd = folder === undefined ? undefined : await call.tree.realpath(call.path(`${folder}/`));
    call.exitCode = await call.run(operands, { env: Object.fromEntries(variables), cwd });
  },
};

export const printenv: Tool = {
  name: "printenv",
  options: "0|null",
  async run(call) {
    const variables = new Map(Object.entries(call.context.exportedEnv));
    if (call.operands.length === 0) list(call, variables);
    for (const name of call.operands) {
      if (variables.has(name)) call.print(`${variables.get(name)}${call.options.has("0") ? "\0" : "\n"}`);
      else call.exitCode = 1;
    }
  },
};

/** Here nothing hangs up, competes for the processor or buffers, so these only run their command. */
export const launchers: Tool[] = Object.entries({
  nohup: "",
  nice: "n|adjustment=",
  stdbuf: "i|input= o|output= e|error=",
  setsid: "w|wait",
}).map(([name, options]) => ({
  name,
  options,
  ordered: true,
  failure: 125,
  async run(call) {
    if (call.operands.length === 0) return call.fail("missing operand");
    call.exitCode = await call.run(call.operands);
  },
}));
