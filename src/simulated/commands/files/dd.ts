import { randomBytes } from "node:crypto";
import { pathError } from "../../../errors.ts";
import { Refusal } from "../../workarounds/notices.ts";
import { fromBuffer, toBuffer } from "../../workarounds/raw-bytes.ts";
import type { Call, Tool } from "../call.ts";
import { sizeOf } from "../size.ts";
import { quote } from "../wording.ts";
import { checkSize, isSameFile, isStream, look, writeWhole } from "./paths.ts";

const OPERANDS = /^(?:if|of|[io]?bs|count|skip|seek|iseek|oseek|status|conv|[io]flag)=/;
/** By operand. Those about caches and errors mean nothing here. */
const FLAGS: Record<string, RegExp> = {
  conv: /^(?:notrunc|[ul]case|swab|sync|excl|nocreat|noerror|sparse|f(?:data)?sync)$/,
  iflag: /^(?:fullblock|count_bytes|skip_bytes|direct|d?sync|nocache|noatime|nonblock)$/,
  oflag: /^(?:append|seek_bytes|direct|d?sync|nocache|noatime|nonblock)$/,
  status: /^(?:none|noxfer|progress)$/,
};

function numberOf(text: string): number {
  return text.split("x").reduce((product, factor) => {
    const isWords = /^\d+w$/.test(factor);
    return product * (isWords ? 2 : 1) * sizeOf(factor.replace(/(?<=^\d+)[wB]$/, ""));
  }, 1);
}

/** At most `length` bytes from `start` on. */
async function readPart(call: Call, name: string, start: number, length: number): Promise<Buffer> {
  const path = call.path(name);
  if (/^\/dev\/(?:zero|u?random)$/.test(path)) {
    if (length === Infinity) throw new Refusal(`reading ${path} to its end`, "give dd a count");
    checkSize(call, length);
    return path === "/dev/zero" ? Buffer.alloc(length) : randomBytes(length);
  }
  if (!isStream(call, name)) {
    const { size } = await call.tree.stat(path);
    const [from, to] = [Math.min(size, start), Math.min(size, start + length)];
    checkSize(call, to - from);
    return Buffer.from(await call.tree.readRange(path, from, to));
  }
  const parts: Buffer[] = [];
  let at = 0;
  for await (const part of start + length > 0 ? call.chunks(path === "/dev/stdin" ? "-" : name) : []) {
    parts.push(part.subarray(Math.max(0, start - at), start + length - at));
    at += part.length;
    checkSize(call, at - start);
    if (at >= start + length) break;
  }
  if (path === "/dev/stdin" && at > start + length) call.unread(at - start - length, true);
  return Buffer.concat(parts);
}

function converted(input: Buffer, flags: Set<string>, block: number): Buffer {
  let data = flags.has("conv=sync") ? Buffer.concat([input], Math.ceil(input.length / block) * block) : input;
  if (flags.has("conv=ucase")) data = toBuffer(fromBuffer(data).replace(/[a-z]+/g, (run) => run.toUpperCase()));
  if (flags.has("conv=lcase")) data = toBuffer(fromBuffer(data).replace(/[A-Z]+/g, (run) => run.toLowerCase()));
  if (flags.has("conv=swab")) data.subarray(0, data.length & ~1).swap16();
  return data;
}

async function writeAt(call: Call, name: string, data: Buffer, start: number, flags: Set<string>): Promise<void> {
  const path = call.path(name);
  const stat = isStream(call, name) ? undefined : await look(call, name);
  if (stat && flags.has("conv=excl")) throw pathError("EEXIST", "open", path);
  if (flags.has("conv=nocreat") && !isStream(call, name)) await call.tree.stat(path);
  const keepsRest = flags.has("conv=notrunc");
  if (stat && keepsRest && (flags.has("oflag=append") || data.length === 0)) return call.tree.appendFile(path, data);
  checkSize(call, Math.max(start + data.length, keepsRest ? (stat?.size ?? 0) : 0));
  // What is kept needs no leave to read.
  const files = call.parent.files.real;
  const before = stat && (start > 0 || keepsRest) ? await files.readFile(await call.tree.writable(path)) : Buffer.of();
  const rest = keepsRest ? before.subarray(start + data.length) : Buffer.of();
  await writeWhole(call, name, Buffer.concat([Buffer.concat([before], start), data, rest]));
}

export const dd: Tool = {
  name: "dd",
  async run(call) {
    const given = new Map<string, string>();
    const flags = new Set<string>();
    for (const arg of call.args) {
      if (!OPERANDS.test(arg)) throw new Refusal(arg, "it has if, of, bs, count, skip, seek, status, conv and flags");
      const [name, value] = [arg.slice(0, arg.indexOf("=")), arg.slice(arg.indexOf("=") + 1)];
      given.set(name.replace("iseek", "skip").replace("oseek", "seek"), value);
      for (const flag of FLAGS[name] ? value.split(",") : []) {
        if (!FLAGS[name]?.test(flag)) throw new Refusal(`${name}=${flag}`);
        flags.add(`${name}=${flag}`);
      }
    }
    const [inBlock = 0, outBlock = 0] = ["ibs", "obs"].map((name) =>
      numberOf(given.get("bs") ?? given.get(name) ?? "512"),
    );
    if (inBlock * outBlock === 0) throw new Error("invalid number: '0'");
    function bytesOf(name: string, side: "iflag" | "oflag"): number | undefined {
      const text = given.get(name);
      const isBytes = flags.has(`${side}=${name}_bytes`) || text?.endsWith("B");
      return text === undefined ? undefined : numberOf(text) * (isBytes ? 1 : side === "iflag" ? inBlock : outBlock);
    }
    const [skip = 0, count = Infinity] = [bytesOf("skip", "iflag"), bytesOf("count", "iflag")];
    const seek = bytesOf("seek", "oflag") ?? 0;
    const [input, output] = [given.get("if") ?? "/dev/stdin", given.get("of") ?? "/dev/stdout"];
    if (seek > 0 && call.path(output) === "/dev/stdout") throw new Refusal("seek on stdout", "name the file with of=");
    const isEmptied =
      seek === 0 && !flags.has("conv=notrunc") && isSameFile(await look(call, input), await look(call, output));
    const read = await call.attempt(`failed to open ${quote(input)}`, () =>
      readPart(call, input, skip, isEmptied ? 0 : count),
    );
    if (!read) return;
    const data = converted(read, flags, inBlock);
    await call.attempt(`failed to open ${quote(output)}`, async () => {
      await writeAt(call, output, data, seek, flags);
      if (flags.has("status=none")) return;
      const records = ({ length }: Buffer, block: number): string =>
        `${Math.floor(length / block)}+${Number(length % block > 0)} records`;
      call.warn(`${records(read, inBlock)} in\n${records(data, outBlock)} out\n`);
      if (!flags.has("status=noxfer")) call.warn(`${data.length} byte${data.length === 1 ? "" : "s"} copied\n`);
    });
  },
};
