import { runInNewContext } from "node:vm";
import type { Jq } from "jq-wasm";
import { MiB } from "../../limits.ts";
import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { zoneOf } from "./time-zones.ts";

const OPTIONS =
  "c|compact-output r|raw-output j|join-output raw-output0 a|ascii-output n|null-input s|slurp R|raw-input e|exit-status S|sort-keys M|monochrome-output tab indent= stream unbuffered f|from-file args jsonargs V|version arg= argjson= slurpfile= rawfile=";
const PASSED_ON = ["c", "a", "n", "s", "R", "e", "S", "tab", "stream"];
const DOES_NOT_COMPILE = 3;
const BINDINGS = ["arg", "argjson", "slurpfile", "rawfile"];
/** Matches jq's looping constructs, and `-f`, whose filter file might hold one. */
const LOOPS = /(?<![.$\w])(?:(?:until|while|repeat|recurse|range)\s*\(|def\s)|^-[a-zA-Z]*f$|^--from-file/;
/** Arguments lie on the WebAssembly stack. */
const MOST_ARGUMENT_BYTES = 512 * 1024;
/** WebAssembly memory never shrinks, so an instance that has handled this much data is dropped. */
const LARGE_BYTES = 8 * MiB;
/** What jq prints where a filter asks for local time that it cannot give. */
const NO_LOCAL_TIME = "s3cfs: no local time";

let loading: Promise<Jq> | undefined;

function textOf(bytes: Bytes): string {
  return toBuffer(bytes).toString();
}

/** WebAssembly heeds no signal, but on Node it can be ended by a timeout of `node:vm`. */
async function runJq(call: Call, input: string, filter: string, flags: string[]): Promise<ReturnType<Jq["raw"]>> {
  if (Buffer.byteLength(filter + flags.join("")) > MOST_ARGUMENT_BYTES)
    throw new Refusal("more than 512 KiB of arguments", "pass the data as input");
  loading ??= import("jq-wasm").then(({ loadJq }) => loadJq());
  const jq = await loading;
  const timeout = Math.min(Math.ceil(call.context.executionScope?.remainingTimeMs() ?? Infinity), 2 ** 31 - 1) || 1;
  try {
    const result = runInNewContext("run()", { run: () => jq.raw(input, filter, flags) }, { timeout }) as ReturnType<
      Jq["raw"]
    >;
    if (result.exitCode > 1 || input.length + result.stdout.length > LARGE_BYTES) loading = undefined;
    return result;
  } catch (error) {
    loading = undefined;
    throw new RangeError(`ran out of time or memory: ${(error as Error).message}`);
  }
}

/** jq-wasm trims its output, so it is asked for JSON. Only a value's first and last lines begin in the first column. */
function rawOutput(json: string, end: string): string {
  const values = json.split(/\n(?![\s\]}])/);
  return values.map((value) => (value.startsWith('"') ? JSON.parse(value) : value) + end).join("");
}

/**
 * jq-wasm knows only the server's time zone, so its functions for local time are replaced. jq itself then tells a call
 * from a field, a key or a string of that name.
 */
function localTimeFunctions(call: Call): string {
  return zoneOf(call) === "UTC"
    ? "def localtime: gmtime; def strflocaltime(f): strftime(f); "
    : `def localtime: "${NO_LOCAL_TIME}" | halt_error(1); def strflocaltime(f): localtime; `;
}

async function bindings(call: Call): Promise<string[]> {
  const flags: string[] = [];
  for (const { name: kind, value: pair } of call.options.given.filter(({ name }) => BINDINGS.includes(name))) {
    const [, name = "", value] = /^([^=]*)=(.*)$/s.exec(pair) ?? [];
    if (value === undefined) throw new Error(`--${kind} takes two parameters`);
    if (kind === "rawfile") flags.push("--arg", name, textOf(await call.read(value)));
    else if (kind !== "slurpfile") flags.push(`--${kind}`, name, value);
    else flags.push("--argjson", name, (await runJq(call, textOf(await call.read(value)), ".", ["-sc"])).stdout);
  }
  return flags;
}

/** The real jq. It has no files and no environment, so those are passed in. */
export const jq: Tool = {
  name: "jq",
  failure: 2,
  loadsLibrary: true,
  options: OPTIONS,
  mayNotEnd: (args) => args.some((arg) => LOOPS.test(arg)),
  // An option has one value, so the two of `--arg` are joined.
  prepare(given) {
    const args = [...given];
    for (let at = 0; at < args.length; at++) {
      if (BINDINGS.includes(args[at]?.replace("--", "") ?? "") && args[at]?.startsWith("--"))
        args.splice(++at, 2, args.slice(at, at + 2).join("="));
    }
    return args;
  },
  async run(call) {
    const { options } = call;
    const flags = await bindings(call);
    if (options.has("V")) return call.print(`${(await runJq(call, "", ".", ["--version"])).stdout}\n`);
    for (const { name, value } of options.given) {
      if (PASSED_ON.includes(name)) flags.push(name.length > 1 ? `--${name}` : `-${name}`);
      if (name === "indent") flags.push("--indent", value);
    }
    const [first = ".", ...rest] = options.operands;
    const filter = options.has("f") ? textOf(await call.read(first)) : first;
    const positional = options.has("args", "jsonargs")
      ? rest.splice(0).map((arg) => (options.has("args") ? JSON.stringify(arg) : arg))
      : [];
    const prefix = [
      /\benv\b|\$ENV/.test(filter) ? `${JSON.stringify(call.context.exportedEnv ?? {})} as $ENV | def env: $ENV; ` : "",
      filter.includes("localtime") ? localTimeFunctions(call) : "",
      positional.length > 0 ? `($ARGS + {positional: [${positional.join(",")}]}) as $ARGS | ` : "",
    ].join("");

    const needsInput = !options.has("n") || /\binputs?\b/.test(filter);
    const inputs: [string, Bytes][] = needsInput
      ? await Array.fromAsync(call.readInputs(rest.length > 0 ? rest : ["-"]))
      : [];
    const isInputMissing = call.exitCode !== 0;
    const joined = inputs.map(([, bytes]) => bytes).join(options.has("R") ? "" : "\n");
    const namesFiles = filter.includes("input_filename") && rest.length > 0;
    if (namesFiles && inputs.length > 1 && (options.has("s", "n") || /\binputs?\b/.test(filter)))
      throw new Refusal("input_filename across files");
    for (const [name, bytes] of namesFiles ? inputs : [["", joined] as const]) {
      const naming = namesFiles ? `def input_filename: ${JSON.stringify(name)}; ` : "";
      const { stdout, stderr, exitCode } = await runJq(
        call,
        textOf(bytes),
        prefix || naming ? `${prefix}${naming}(${filter.trim() || "."}\n)` : ` ${filter}`,
        flags,
      );
      if (exitCode !== DOES_NOT_COMPILE && stderr.includes(NO_LOCAL_TIME))
        throw new Refusal("local time in a zone other than UTC", "convert it with date -d");
      const isRaw = options.has("r", "j", "raw-output0") && !options.has("a");
      if (stdout)
        call.print(
          isRaw ? rawOutput(stdout, options.has("raw-output0") ? "\0" : options.has("j") ? "" : "\n") : `${stdout}\n`,
        );
      if (stderr) call.warn(`${stderr.replaceAll("/dev/stdin", rest.length === 1 ? (rest[0] ?? "") : "<stdin>")}\n`);
      call.exitCode = isInputMissing && exitCode !== DOES_NOT_COMPILE ? 2 : exitCode || call.exitCode;
    }
  },
};
