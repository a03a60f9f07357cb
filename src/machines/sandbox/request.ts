import { FsError } from "../../errors.ts";
import type { Terminal } from "../../provider/foreground.ts";
import { VARIABLE_NAME } from "./options.ts";

export interface Request {
  /** Text for bash, or a program and its arguments. */
  command: string | string[];
  cwd: string;
  env: Record<string, string | undefined>;
  terminal?: Terminal;
}

/** What a command sets for itself, and for all that it starts. */
export interface Rlimits {
  fileBytes?: number;
  processes?: number;
}

/** Linux passes no single argument or variable of 128 KiB. */
const WORD_BYTES = 128 * 1024 - 1;
const COMMAND_BYTES = 900 * 1024;
/** At four bytes for each, these fit in a word. */
const PIECE = /.{1,30000}/gsu;
const SHELL = Symbol("bash, or else sh");

type Word = string | typeof SHELL;

/** util-linux's `script` makes the terminal. It takes its command as text, so that text only reads a variable. */
const IN_TERMINAL = `
script -V >/dev/null 2>&1 || { shift 2; exec "$@"; }
export S3CFS_TERMINAL="stty cols $1 rows $2; unset S3CFS_TERMINAL; exec"
shift 2
count=0
for word; do
  count=$((count + 1))
  export "S3CFS_WORD_$count=$word"
  S3CFS_TERMINAL="$S3CFS_TERMINAL \\"\\$S3CFS_WORD_$count\\""
done
exec script -qefc 'eval "$S3CFS_TERMINAL"' /dev/null`;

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

/**
 * As scripts/command.ts reads it. A field's first letter says what it is. Each of its lines begins with `+`, but for
 * the last, which begins with `=`. So every value travels as data, and none is in the arguments of a host's process.
 */
export function encodeRequest({ command, cwd, env, terminal }: Request): Uint8Array {
  const words = typeof command === "string" ? shellWords(command) : [...command];
  if (terminal) words.unshift(SHELL, "-c", IN_TERMINAL, "terminal", `${terminal.columns | 0}`, `${terminal.rows | 0}`);
  const fields = [
    `d${cwd}`,
    ...Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : [`e${name}=${value}`])),
    ...words.map((word) => (word === SHELL ? "s" : `a${word}`)),
    ".",
  ];
  const lines = fields.flatMap((field) =>
    field.split("\n").map((line, index, all) => `${index === all.length - 1 ? "=" : "+"}${line}\n`),
  );
  return Buffer.from(lines.join(""));
}

/** Fields that go before a request. A POSIX shell counts a file's size in blocks of 512 bytes. */
export function encodeRlimits({ fileBytes = Infinity, processes = Infinity }: Rlimits): Uint8Array {
  const fields = Object.entries({ f: Math.ceil(fileBytes / 512), p: processes }).filter(([, n]) => n < 2 ** 52);
  return Buffer.from(fields.map(([letter, n]) => `=${letter}${n}\n`).join(""));
}

function shellWords(text: string): Word[] {
  if (Buffer.byteLength(text) <= WORD_BYTES) return [SHELL, "-c", "--", text, "bash"];
  return [SHELL, "-c", 'IFS=; eval "unset IFS; set --; $*"', "bash", ...(text.match(PIECE) ?? [])];
}
