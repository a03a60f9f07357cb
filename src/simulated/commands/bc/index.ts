import { logCaught } from "../../../debug.ts";
import type { Call, Tool } from "../call.ts";
import { RuntimeError } from "./decimal.ts";
import { Machine } from "./machine.ts";
import { BadSyntax, Parser, Quit } from "./parse.ts";

/** As in GNU's bc, an error costs its line and leaves the exit code 0. Says whether the program goes on. */
async function runSource(call: Call, machine: Machine, name: string, source: string): Promise<boolean> {
  const parser = new Parser(source);
  while (!parser.isDone) {
    try {
      await machine.run(parser.line());
    } catch (error) {
      logCaught(error);
      if (error instanceof Quit) return false;
      if (error instanceof RuntimeError) call.warn(`Runtime error: ${error.message}\n`);
      else if (error instanceof BadSyntax) {
        call.warn(`${name === "-" ? "(standard_in)" : name} ${parser.lineNumber}: syntax error\n`);
        parser.skipLine();
      } else throw error;
    }
  }
  return true;
}

export const bc: Tool = {
  name: "bc",
  options: "l|mathlib q|quiet",
  async run(call) {
    const machine = new Machine(call);
    for (const name of [...call.operands, "-"]) {
      const source = await call.tryRead(name);
      if (source === undefined || !(await runSource(call, machine, name, source))) return;
    }
  },
};
