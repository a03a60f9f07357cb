import { FsError } from "../../errors.ts";
import type { Terminal } from "../../provider/foreground.ts";
import { VARIABLE_NAME } from "./options.ts";

export type { Rlimits } from "../../supervisor/protocol/jobs.ts";

export interface Request {
  /** Text for bash, or a program and its arguments. */
  command: string | string[];
  cwd: string;
  env: Record<string, string | undefined>;
  terminal?: Terminal;
  /** From `Checkout.prepareAhead`. */
  gate?: string;
}

/** Linux passes no single argument or variable of 128 KiB. */
const WORD_BYTES = 128 * 1024 - 1;
const COMMAND_BYTES = 900 * 1024;
const LARGEST_SIZE = 65_535;

/** Throws for what no process can be given. No message shows a variable's value. */
export function checkRequest({ command, env }: Pick<Request, "command" | "env">): void {
  const words = [command].flat();
  if (words.length === 0) throw new FsError("EINVAL", "the command names no program");
  if (words.some((word) => word.includes("\0"))) throw new FsError("EINVAL", "the command holds a NUL character");
  if (Buffer.byteLength(words.join(" ")) > COMMAND_BYTES) {
    throw new FsError("EINVAL", `the command is longer than ${COMMAND_BYTES / 1024} KiB`, {
      cure: "write it to a file, and run that",
    });
  }
  for (const [name, value = ""] of Object.entries(env)) {
    const refuse = (why: string): FsError => new FsError("EINVAL", `env.${name.split("=")[0]} ${why}`);
    if (!VARIABLE_NAME.test(name)) throw refuse("must have a name of letters, digits and underscores");
    if (value.includes("\0")) throw refuse("holds a NUL character");
    if (Buffer.byteLength(`${name}=${value}`) > WORD_BYTES) throw refuse("is longer than 128 KiB");
  }
}

export function checkTerminal({ columns, rows }: Terminal): Terminal {
  if ([columns, rows].every((n) => Number.isInteger(n) && n >= 0 && n <= LARGEST_SIZE)) return { columns, rows };
  throw new FsError("EINVAL", `a terminal's columns and rows must be whole numbers up to ${LARGEST_SIZE}`);
}
