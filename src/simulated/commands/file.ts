import { isUtf8 } from "node:buffer";
import { logCaught } from "../../debug.ts";
import { type Bytes, isAscii, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the control characters that text may hold
const BINARY = /[^\x07-\x0d\x1b -~\x80-\xff]/;

/** The description and character set of `bytes`, if they are text. */
function textKind(bytes: Bytes): [string, string] | undefined {
  if (bytes.startsWith("\xff\xfe")) return ["Unicode text, UTF-16, little-endian text", "utf-16le"];
  if (bytes.startsWith("\xfe\xff")) return ["Unicode text, UTF-16, big-endian text", "utf-16be"];
  if (bytes === "" || bytes.startsWith("%PDF") || BINARY.test(bytes)) return undefined;
  if (isAscii(bytes)) return ["ASCII text", "us-ascii"];
  if (!isUtf8(toBuffer(bytes))) return ["ISO-8859 text", "iso-8859-1"];
  return [`Unicode text, UTF-8 ${bytes.startsWith("\xef\xbb\xbf") ? "(with BOM) " : ""}text`, "utf-8"];
}

function isJson(bytes: Bytes): boolean {
  try {
    return /^\s*[[{]/.test(bytes) && JSON.parse(bytes) !== undefined;
  } catch (error) {
    logCaught(error);
    return false;
  }
}

function describeText(bytes: Bytes, [kind, charset]: [string, string]): { text: string; type: string } {
  const lines = bytes.split("\n", 11).slice(0, -1);
  const commas = new Set(lines.map((line) => line.replace(/"[^"]*"|[^,]/g, "").length));
  if (isJson(bytes)) return { text: "JSON text data", type: "application/json" };
  if (lines.length > 2 && commas.size === 1 && !commas.has(0) && !commas.has(1))
    return { text: "CSV text", type: "text/csv" };
  const ends = charset.startsWith("utf-16")
    ? ""
    : bytes.includes("\r\n")
      ? ", with CRLF line terminators"
      : bytes.includes("\n")
        ? ""
        : ", with no line terminators";
  const program = /^#!.*\b(bash|sh|python|node)/.exec(bytes)?.[1];
  const script = { bash: "Bourne-Again shell", sh: "POSIX shell", python: "Python", node: "Node.js" }[program ?? ""];
  if (!script) return { text: kind + ends, type: "text/plain" };
  return {
    text: `${script} script, ${kind} executable${ends}`,
    type: program?.endsWith("sh") ? "text/x-shellscript" : `text/x-script.${program}`,
  };
}

/** just-bash's `file` tells text by a file's name, and UTF-16 as audio. It still names the binary formats. */
export const file: Tool = {
  name: "file",
  options: "b|brief i|mime mime-type mime-encoding L|dereference",
  async run(call) {
    const { options } = call;
    const width = Math.max(...call.operands.map(({ length }) => length)) + 2;
    for (const name of call.operands) {
      const stat = await call.stat(name, options.has("L"));
      const bytes = name === "-" || stat?.isFile ? await call.read(name) : "";
      const kind = textKind(bytes);
      const other = async (...flags: string[]): Promise<string> =>
        (await call.builtin(["-b", ...flags, name])).stdout.trimEnd();
      const link = stat?.isSymbolicLink && {
        text: `symbolic link to ${await call.fs.readlink(call.path(name))}`,
        type: "inode/symlink",
      };
      const { text, type } =
        link || (kind ? describeText(bytes, kind) : { text: await other(), type: await other("-i") });
      const charset = kind?.[1] ?? "binary";
      const asked = options.last("i", "mime-type", "mime-encoding");
      const answer = asked && { i: `${type}; charset=${charset}`, "mime-type": type, "mime-encoding": charset }[asked];
      call.print(
        `${options.has("b") ? "" : `${name === "-" ? "/dev/stdin" : name}: `.padEnd(width)}${answer ?? text}\n`,
      );
    }
  },
};
