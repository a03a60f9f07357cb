import { FsError } from "../../errors.ts";
import { check, optionsOf, rule, type Schema } from "../../options.ts";
import type { SpawnJob, TerminalSize } from "../../provider/processes.ts";
import { type S3CachedFs, someTags, type Tags, workspaceOf } from "../../workspace/index.ts";
import { checkExec, EXEC_OPTIONS, type ExecOptions } from "../options.ts";

export interface SpawnOptions extends Omit<ExecOptions, "stdin"> {
  /** All of its input, or "pipe" for input that comes by `write` until `end`. Default: none. */
  stdin?: string | Uint8Array | "pipe";
  /** Gives it a terminal. That implies "pipe", and all its output is stdout. */
  tty?: TerminalSize;
  /**
   * The workspace remembers it under this name, and starts it with each new sandbox, until `kill`. If it runs already,
   * that is the result. It can have no `env` and no given input, since neither is stored.
   */
  service?: string;
  /** For `history` and `revert` to find its commit by. */
  tags?: Tags;
}

const SERVICE_BYTES = 255;
export const SERVICE_NAME: string = `a name of 1 to ${SERVICE_BYTES} bytes, without control characters`;
/** The kernel keeps each in 16 bits. */
const CELLS = rule<number>("a whole number from 1 to 65535", (n) => Number.isInteger(n) && n > 0 && n < 65_536);

export const processInput: Schema<string | Uint8Array> = rule(
  "a string or a Uint8Array",
  (data) => typeof data === "string" || data instanceof Uint8Array,
);

export const SPAWN_OPTIONS: Record<keyof SpawnOptions, Schema> = {
  ...EXEC_OPTIONS,
  stdin: processInput,
  tty: optionsOf({ cols: CELLS, rows: CELLS }, { columns: "cols" }),
  service: rule(SERVICE_NAME, isServiceName),
  tags: someTags,
};

export function isServiceName(name: unknown): boolean {
  return typeof name === "string" && /^[^\p{Cc}\p{Cs}]+$/u.test(name) && Buffer.byteLength(name) <= SERVICE_BYTES;
}

export function checkSize({ cols, rows }: TerminalSize, prefix = ""): void {
  check(CELLS, cols, `${prefix}cols`);
  check(CELLS, rows, `${prefix}rows`);
}

export function checkSpawn(command: string, options: SpawnOptions, filesystem: S3CachedFs): void {
  checkExec(command, options, SPAWN_OPTIONS, "spawn");
  const { stdin, tty, service, env = {} } = options;
  const hasInput = stdin !== undefined && stdin !== "pipe";
  if (tty) checkSize(tty, "tty.");
  if (tty && hasInput) {
    throw new FsError("EINVAL", "a terminal takes no given stdin", { cure: "send the input with write()" });
  }
  if (service === undefined) return;
  if (Object.values(env).some((value) => value !== undefined)) {
    const cure = "set them in the shell's env";
    throw new FsError("EINVAL", "a service has no env of its own, since variables are never stored", { cure });
  }
  if (hasInput) {
    const cure = "redirect its input from a file";
    throw new FsError("EINVAL", "a service takes no given stdin, since input is never stored", { cure });
  }
  const { readonly, keepCommands } = workspaceOf(filesystem).policy;
  if (readonly) throw new FsError("EROFS", "a read-only mount cannot register a service");
  if (!keepCommands) {
    const cure = "spawn it without a name";
    throw new FsError("EINVAL", "a service's command is stored, and history.commands is false", { cure });
  }
}

/** Copies, so that the caller may go on to change what it gave. */
export function inputOf({ stdin, tty }: SpawnOptions): Pick<SpawnJob, "stdin" | "tty"> {
  if (tty) return { stdin: "pipe", tty: { cols: tty.cols, rows: tty.rows } };
  return { stdin: stdin === undefined || stdin === "pipe" ? stdin : Buffer.from(stdin) };
}
