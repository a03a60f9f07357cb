import type { ByteString, IFileSystem } from "just-bash";
import { stdoutBytes } from "../workarounds/command-boundary.ts";
import { bytesToText, protect, toBuffer, unprotect } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";

/** The options one by one, by their first names, which is the only form that some of just-bash's commands read. */
function plainArguments({ options, operands }: Call, spec: string): string[] {
  const flags = options.given.flatMap(({ name, value }) => {
    const takesValue = spec.split(" ").some((entry) => entry.endsWith("=") && entry.split(/[|=]/)[0] === name);
    return name.length > 1
      ? [`--${name}${takesValue ? `=${value}` : ""}`]
      : takesValue
        ? [`-${name}`, value]
        : [`-${name}`];
  });
  return [...flags, ...operands.map((operand) => (/^-./.test(operand) ? `./${operand}` : operand))];
}

/** One of just-bash's commands, held to the options that it gets right. */
function limited(name: string, options: string): Tool {
  return { name, options, run: async (call) => call.adopt(await call.builtin(plainArguments(call, options))) };
}

/** One of just-bash's commands that would damage bytes that are not UTF-8, and so gets stand-ins for those bytes. */
function onText(name: string, options: string): Tool {
  return {
    name,
    options,
    async run(call) {
      const fs: IFileSystem = {
        ...call.fs,
        readFile: async (path) => bytesToText(await call.read(path)),
        readFileBytes: async (path) => protect(await call.read(path)) as unknown as ByteString,
        readFileBuffer: async (path) => toBuffer(protect(await call.read(path))),
      };
      const result = await call.builtin(plainArguments(call, options), {
        fs,
        stdin: () => protect(String(call.context.stdin)),
      });
      const isBytes = result.stdoutKind === "bytes" || result.stdoutEncoding === "binary";
      call.adopt({ ...result, stdout: isBytes ? unprotect(result.stdout) : stdoutBytes(result), stdoutKind: "bytes" });
    },
  };
}

export const limitedCommands: Tool[] = [
  onText("comm", "1 2 3"),
  onText("expand", "t|tabs= i|initial"),
  onText("unexpand", "t|tabs= a|all"),
  onText("fold", "w|width= s|spaces b|bytes"),
  onText("join", "1= 2= t= a= v= e= o= i|ignore-case"),
  onText("rev", ""),
  limited("split", "l|lines= b|bytes= n|number= d|numeric-suffixes a|suffix-length= additional-suffix="),
];
