import type { Bytes } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { sizeOf } from "./size.ts";

const octal = (byte: Bytes): string => byte.charCodeAt(0).toString(8).padStart(3);

function visible(byte: Bytes): string {
  const code = byte.charCodeAt(0) & 127;
  const plain = code < 32 || code === 127 ? `^${String.fromCharCode(code ^ 64)}` : String.fromCharCode(code);
  return byte > "\x7f" ? `M-${plain}` : plain;
}

function report(call: Call, a: Bytes, b: Bytes, [first, second]: string[]): void {
  const length = Math.min(a.length, b.length);
  const showsBytes = call.options.has("b");
  for (let at = 0; at < length; at++) {
    const [x, y] = [a[at] as Bytes, b[at] as Bytes];
    if (x === y) continue;
    if (!call.options.has("l")) {
      const values = showsBytes ? ` is ${octal(x)} ${visible(x)} ${octal(y)} ${visible(y)}` : "";
      call.print(`${first} ${second} differ: byte ${at + 1}, line ${a.slice(0, at).split("\n").length}${values}\n`);
      return;
    }
    const values = showsBytes ? [octal(x), visible(x).padEnd(4), octal(y), visible(y)] : [octal(x), octal(y)];
    call.print(`${String(at + 1).padStart(String(length).length)} ${values.join(" ")}\n`);
  }
  const ended = a.slice(0, length);
  const lines = ended.split("\n").length;
  const place = call.options.has("l") ? "" : ended.endsWith("\n") ? `, line ${lines - 1}` : `, in line ${lines}`;
  if (a.length !== b.length)
    call.fail(
      `EOF on ${a.length < b.length ? first : second} ${length ? `after byte ${length}${place}` : "which is empty"}`,
      1,
    );
}

export const cmp: Tool = {
  name: "cmp",
  failure: 2,
  options: "s|quiet|silent n|bytes= l|verbose b|print-bytes i|ignore-initial=",
  async run(call) {
    const { options } = call;
    const [first, second = "-", ...skips] = call.operands;
    if (first === undefined || skips.length > 2) throw new Error("needs two operands");
    const [skipA = 0, skipB = options.has("i") ? skipA : 0] = (options.value("i")?.split(":") ?? skips).map(sizeOf);
    const limit = Math.min(...options.values("n").map(sizeOf));
    async function read(name: string, skip: number): Promise<Bytes | undefined> {
      if (!options.has("s") || name === "-" || (await call.stat(name)))
        return (await call.attempt(name, () => call.read(name)))?.slice(skip, skip + limit);
      call.exitCode = 2;
      return undefined;
    }
    const [a, b] = [await read(first, skipA), await read(second, skipB)];
    if (a === undefined || b === undefined || a === b) return;
    call.exitCode = 1;
    if (!options.has("s")) report(call, a, b, [first, second]);
  },
};
