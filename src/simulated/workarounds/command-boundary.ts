import type { ExecResult, ResolvedCommandContext } from "just-bash";
import type { Streams } from "./devices.ts";
import type { EndlessInput } from "./endless-input.ts";
import type { Notices } from "./notices.ts";
import { type Bytes, bytesToText, isAscii, isPlainText, isProtected, textToBytes, unprotect } from "./raw-bytes.ts";
import type { ScriptFs } from "./script-fs.ts";

export type Execute = (args: string[], context: ResolvedCommandContext) => Promise<ExecResult>;

export function stdoutBytes({ stdout, stdoutKind, stdoutEncoding }: ExecResult): Bytes {
  return (stdoutKind ?? (stdoutEncoding && "bytes")) === "bytes" ? stdout : textToBytes(stdout);
}

/** `context` with some members replaced. Its `stdin` is a getter that counts as reading, so it is not copied. */
export function withMembers(
  context: ResolvedCommandContext,
  { stdin, ...members }: Partial<Omit<ResolvedCommandContext, "stdin">> & { stdin?: () => Bytes },
): ResolvedCommandContext {
  const replaced: PropertyDescriptorMap = Object.getOwnPropertyDescriptors(members);
  if (stdin) replaced.stdin = { get: stdin, enumerable: true, configurable: true };
  return Object.create(null, { ...Object.getOwnPropertyDescriptors(context), ...replaced });
}

/** Where a command stands in its script. */
export interface CommandPosition {
  /** Its output goes straight to a pipe or file. */
  isDirect: boolean;
  /** It reads a pipe, a file or a here-document, even if that is empty. */
  hasStdin: boolean;
  /** Its stderr goes where its stdout does. */
  isMerged: boolean;
}

const ANYWHERE: CommandPosition = { isDirect: false, hasStdin: false, isMerged: false };

/** What stands between the interpreter and every command: raw bytes go in, and what comes out survives as text. */
export class CommandBoundary {
  /** Of the command that is about to run, where the script's text tells. */
  next: (CommandPosition & { name: string | undefined }) | undefined;
  readonly #fs: ScriptFs;
  readonly #notices: Notices;
  readonly #endless: EndlessInput;

  constructor(fs: ScriptFs, notices: Notices, endless: EndlessInput) {
    this.#fs = fs;
    this.#notices = notices;
    this.#endless = endless;
  }

  around(name: string, execute: Execute): Execute {
    const { devices } = this.#fs;
    return async (args, context) => {
      const place = this.next?.name === name ? this.next : ANYWHERE;
      const fromFile = this.#fs.lastRead;
      this.next = undefined;
      this.#fs.lastRead = undefined;
      const { get, value } = Object.getOwnPropertyDescriptor(context, "stdin") ?? {};
      let input: Bytes | undefined;
      const stdin = (): Bytes => {
        if (input !== undefined) return input;
        const given = String(get ? get.call(context) : value);
        input = isProtected(given) && given !== fromFile ? unprotect(given) : given;
        return input;
      };
      const streams: Streams = {
        stdin,
        isFile: fromFile !== undefined,
        isMerged: place.isMerged,
        stdout: "",
        stderr: "",
        endless: (path) => this.#endless.device(name, path),
      };
      const outer = devices.streams;
      devices.streams = streams;
      // The context is this call's own, and a copy would cost more than most commands.
      Object.defineProperties(context, { stdin: { get: stdin }, hasStdin: { value: place.hasStdin } });
      try {
        return this.#leave(await execute(args, context), streams, place.isDirect);
      } finally {
        devices.streams = outer;
      }
    };
  }

  #leave(given: ExecResult, streams: Streams, isDirect: boolean): ExecResult {
    let result = given;
    if (streams.stdout) result = { ...result, stdout: streams.stdout + stdoutBytes(result), stdoutKind: "bytes" };
    if (streams.stderr) result = { ...result, stderr: bytesToText(streams.stderr) + result.stderr };
    if (result.exitCode !== 0) this.#notices.addRefusalsIn(result.stderr);
    if ((result.stdoutKind ?? (result.stdoutEncoding && "bytes")) !== "bytes") return result;
    // After `2>&1`, just-bash joins the two as they are.
    const canStay = isAscii(result.stderr) && (isDirect ? !isProtected(result.stdout) : isPlainText(result.stdout));
    if (canStay) return result;
    const { stdoutEncoding: _, internalOutputAccounting: __, ...rest } = result;
    return { ...rest, stdout: bytesToText(result.stdout), stdoutKind: "text" };
  }
}
