import { scriptText } from "../../provider/script-text.ts";
import { Refusal } from "../workarounds/notices.ts";
import { unmarkedText } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";

interface Script {
  text: string;
  name: string;
  args: string[];
  /** Options for `set`, such as `-e`. */
  settings: string[];
}

async function runScript(call: Call, { text, name, args, settings }: Script, ownsStdin: boolean): Promise<void> {
  const { exec, execWithInheritedStdin, exportedEnv, cwd, signal } = call.context;
  const positional = Object.fromEntries([name, ...args].entries());
  const env = {
    ...exportedEnv,
    PWD: cwd,
    ...positional,
    "#": String(args.length),
    "@": args.join(" "),
    "*": args.join(" "),
  };
  // `set` shares the script's first line, so that line numbers do not shift.
  const script =
    (settings.length > 0 ? `set ${settings.join(" ")}; ` : "") +
    (call.streams?.isMerged && !/<<|\\$/.test(text) ? `{ :; ${text}\n} 2>&1` : text);
  const run = ownsStdin ? execWithInheritedStdin : exec;
  if (!run) throw new Refusal("running a script");
  call.adopt(await run(script, { env, cwd, signal, rawScript: true } as Parameters<typeof run>[1]));
}

/** just-bash fills in `BASH_SOURCE` only under `source`. In a script that is run, it is `$0`. */
function fileText(bytes: string): string {
  const text = scriptText(unmarkedText(bytes));
  return /\$\{?BASH_SOURCE/.test(text) && !/<<|'[^'\n]*BASH_SOURCE/.test(text)
    ? text.replace(/(\$\{?)BASH_SOURCE(?:\[0\])?(?![\w[])/g, "$10")
    : text;
}

async function run(call: Call): Promise<void> {
  const { options } = call;
  const settings = options.given.flatMap(({ name, value }) =>
    "euxnvf".includes(name) ? `-${name}` : name === "o" && /^\w+$/.test(value) ? `-o ${value}` : [],
  );
  const [first, ...rest] = call.operands;
  if (options.has("c")) {
    if (first === undefined) return call.fail("-c: option requires an argument", 2);
    return runScript(call, { text: first, name: rest[0] ?? call.name, args: rest.slice(1), settings }, true);
  }
  const isPiped = first === undefined || first === "-" || options.has("s");
  const bytes = await call.tryRead(isPiped ? "-" : first);
  if (bytes === undefined) call.exitCode = 127;
  else
    await runScript(
      call,
      {
        text: fileText(bytes),
        name: isPiped ? call.name : first,
        args: options.has("s") ? call.operands : rest,
        settings,
      },
      !isPiped,
    );
}

/** just-bash's `bash` and `sh` take no option but `-c`. */
export const shells: Tool[] = ["bash", "sh"].map((name) => ({
  name,
  options: "c e u x n v f o= s l|login norc noprofile",
  ordered: true,
  run,
}));

/** Runs `./script`. just-bash would let it see variables that were not exported, and ignore its `#!`. */
export const runFile: Tool = {
  name: "bash",
  async run(call) {
    const [name = "", ...args] = call.args;
    const stat = await call.stat(name);
    if (!stat) return call.fail(`${name}: No such file or directory`, 127);
    if (stat.isDirectory || !(stat.mode & 0o111))
      return call.fail(`${name}: ${stat.isDirectory ? "Is a directory" : "Permission denied"}`, 126);
    const bytes = await call.read(name);
    if (/^[^\n]*\0/.test(bytes)) throw new Refusal(`running the binary file ${name}`);
    const program = /^#!\s*(?:\S*\/env\s+(?:-S\s*)?)?(?:\S*\/)?(.*)/.exec(bytes)?.[1]?.trim().split(/\s+/) ?? ["bash"];
    const isCommand = /^\/(?:usr\/)?bin\/[^/]+$/.test(call.path(name));
    if (!isCommand && /^(?:ba)?sh$/.test(program.join(" ")))
      return runScript(call, { text: fileText(bytes), name, args, settings: [] }, true);
    const words = isCommand ? [name, ...args] : [...program, name, ...args];
    call.adopt(await call.spawn(words, await call.read("-")));
  },
};
