import type { Tool } from "./call.ts";
import { curly, misuse } from "./wording.ts";

// The simulated machine, which shows nothing of the host.

const USER = "user";
const USER_ID = 1000;
const SYSTEM = {
  s: "Linux",
  n: "localhost",
  r: "6.1.0-simulated",
  v: "#1",
  m: "x86_64",
  p: "unknown",
  i: "unknown",
  o: "GNU/Linux",
};

export const uname: Tool = {
  name: "uname",
  options:
    "a|all s|kernel-name n|nodename r|kernel-release v|kernel-version m|machine p|processor i|hardware-platform o|operating-system",
  async run(call) {
    const { options, operands } = call;
    if (operands.length > 0) throw misuse(call.name, `extra operand ${curly(operands[0] ?? "")}`);
    const asked = Object.entries(SYSTEM).filter(([name, value]) =>
      options.has("a") ? value !== "unknown" : options.has(name),
    );
    call.print(`${asked.map(([, value]) => value).join(" ") || SYSTEM.s}\n`);
  },
};

/** just-bash's `whoami` and `hostname` answer alike whatever they are asked. */
export const whoami: Tool = {
  name: "whoami",
  options: "",
  async run(call) {
    if (call.operands.length > 0) throw misuse(call.name, `extra operand ${curly(call.operands[0] ?? "")}`);
    call.print(`${USER}\n`);
  },
};

export const hostname: Tool = {
  name: "hostname",
  options: "s|short f|fqdn",
  async run(call) {
    if (call.operands.length > 0) throw new Error("you must be root to change the host name");
    call.print(`${SYSTEM.n}\n`);
  },
};

export const nproc: Tool = { name: "nproc", options: "all ignore=", run: async (call) => call.print("1\n") };

export const id: Tool = {
  name: "id",
  options: "u|user g|group G|groups n|name r|real",
  async run(call) {
    const { options, operands } = call;
    const other = operands.find((name) => name !== USER && name !== String(USER_ID));
    if (other !== undefined) throw new Error(`'${other}': no such user`);
    const both = `${USER_ID}(${USER})`;
    if (options.has("u", "g", "G")) call.print(`${options.has("n") ? USER : USER_ID}\n`);
    else if (options.has("n", "r")) throw new Error("cannot print only names or real IDs in default format");
    else call.print(`uid=${both} gid=${both} groups=${both}\n`);
  },
};
