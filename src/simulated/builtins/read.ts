import { logCaught } from "../../debug.ts";
import { asCommand, CommandError } from "../steps/errors.ts";
import type { Shell } from "../steps/shell.ts";
import type { Channel, Waiter } from "../streams/channel.ts";
import { referenceOf } from "../words/parameters.ts";
import { DEFAULT_IFS, delimiterOf } from "../words/pieces.ts";
import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import { optionsOf } from "./options.ts";

const TIMED_OUT = 142;
const BACKSLASH = 92;

class TimedOut extends Error {}

function inputOf(shell: Shell, name: string, fd = "0"): Channel {
  const channel = shell.descriptors.find(Number(fd));
  if (!channel?.isReadable) throw new CommandError(`${name}: ${fd}: invalid file descriptor: Bad file descriptor`);
  return channel;
}

function countOf(name: string, text: string | undefined, absent: number): number {
  if (text !== undefined && !/^\d+$/.test(text)) throw new CommandError(`${name}: ${text}: invalid number`);
  return text === undefined ? absent : Number(text);
}

const delimiterIn = (options: Map<string, string>): number => textToBytes(options.get("d") ?? "\n").charCodeAt(0) || 0;

/** Reads up to a delimiter, and leaves the rest in the channel for the next command. */
class LineReader {
  line: Bytes = "";
  readonly #shell: Shell;
  readonly #channel: Channel;
  readonly #waiter: Waiter;

  constructor(shell: Shell, channel: Channel, waiter: Waiter = shell.process) {
    this.#shell = shell;
    this.#channel = channel;
    this.#waiter = waiter;
  }

  /** Adds to `line`, without the delimiter. False at the end of the input. `limit` counts characters. */
  async next(delimiter: number, limit = Infinity, takesEscapes = false): Promise<boolean> {
    let [count, isEscaped] = [0, false];
    const singleBytes = limit < Infinity && this.#shell.hasSingleBytes;
    while (count < limit) {
      const data = await this.#channel.read(this.#waiter);
      if (data.length === 0) return false;
      let end = limit === Infinity && !takesEscapes ? data.indexOf(delimiter) : 0;
      for (; end >= 0 && end < data.length; end++) {
        const byte = data[end] as number;
        const startsCharacter = singleBytes || (byte & 0xc0) !== 0x80;
        if ((count === limit && startsCharacter) || (byte === delimiter && !isEscaped)) break;
        const escapes: boolean = takesEscapes && byte === BACKSLASH && !isEscaped;
        if (startsCharacter && !escapes && !(isEscaped && byte === 10)) count++;
        isEscaped = escapes;
      }
      const isFound = end >= 0 && end < data.length;
      this.line += data.toString("latin1", 0, isFound ? end : undefined);
      this.#shell.run.checkLength(this.line.length);
      if (isFound) {
        this.#channel.unread(data.subarray(count === limit ? end : end + 1));
        break;
      }
      await this.#shell.checkpoint();
    }
    return true;
  }
}

/** Splits `line` into at most `most` fields, of which the last keeps the rest. */
function fieldsOf(line: string, ifs: string, most: number, takesEscapes: boolean): string[] {
  // As long as the line, with what is escaped blanked out.
  const masked = takesEscapes ? line.replace(/\\./gs, "\0\0") : line;
  const isBlank = (at: number): boolean =>
    DEFAULT_IFS.includes(masked[at] as string) && ifs.includes(masked[at] as string);
  let [start, end] = [0, line.length];
  while (start < end && isBlank(start)) start++;
  while (end > start && isBlank(end - 1)) end--;
  const fields: string[] = [];
  const delimiter = ifs ? delimiterOf(ifs) : undefined;
  while (start < end) {
    const found = delimiter && Object.assign(delimiter, { lastIndex: start }).exec(masked);
    const next = found ? found.index + found[0].length : end;
    const isLast = fields.length === most - 1 && next < end;
    fields.push(line.slice(start, found && !isLast ? found.index : end));
    start = isLast ? end : next;
  }
  return takesEscapes ? fields.map((field) => field.replace(/\\(.?)/gs, "$1")) : fields;
}

/** The shell's process, which gives up waiting `seconds` after it first has to. */
function impatient({ process, run }: Shell, seconds: number): Waiter {
  let deadline: Promise<undefined> | undefined;
  return {
    sleeps: 0,
    async block<T>(event: Promise<T>) {
      deadline ??= run.after(seconds * 1000).then(() => undefined);
      const outcome = await process.block(Promise.race([event.then((value) => ({ value })), deadline]));
      if (!outcome) throw new TimedOut();
      return outcome.value;
    },
  };
}

/** just-bash's `read` keeps bytes for characters, and does not share its place in the input with other commands. */
export async function read(shell: Shell, args: string[]): Promise<number> {
  const [options, names] = optionsOf("read", args, "ersa:d:i:n:N:p:t:u:");
  const { variables } = shell;
  const invalid = [...names, options.get("a") ?? "a"].find((name) => !/^[A-Za-z_]\w*(?:\[.+\])?$/s.test(name));
  if (invalid !== undefined) throw new CommandError(`read: \`${invalid}': not a valid identifier`);
  const channel = inputOf(shell, "read", options.get("u"));
  const seconds = Number(options.get("t") ?? Infinity);
  if (!(seconds >= 0)) throw new CommandError(`read: ${options.get("t")}: invalid timeout specification`);
  const waiter = seconds === Infinity ? shell.process : impatient(shell, seconds);
  const reader = new LineReader(shell, channel, waiter);
  const isExact = options.has("N");
  const takesEscapes = !options.has("r");
  const limit = countOf("read", options.get("N") ?? options.get("n"), Infinity);
  let status: number;
  try {
    if (seconds === 0) channel.unread(await channel.read(waiter));
    status = seconds === 0 || (await reader.next(isExact ? -1 : delimiterIn(options), limit, takesEscapes)) ? 0 : 1;
  } catch (error) {
    logCaught(error);
    if (!(error instanceof TimedOut)) throw error;
    status = seconds === 0 ? 1 : TIMED_OUT;
  }
  if (seconds === 0) return status;

  const text = bytesToText(reader.line.replaceAll("\0", ""));
  const line = takesEscapes ? text.replace(/\\./gs, (pair) => (pair === "\\\n" ? "" : pair)) : text;
  const array = options.get("a");
  const ifs = isExact || (names.length === 0 && !array) ? "" : (variables.get("IFS") ?? DEFAULT_IFS);
  const fields = fieldsOf(line, ifs, array ? Infinity : names.length || 1, takesEscapes);
  await asCommand("", async () => {
    if (array) return variables.setList(array, fields);
    for (const [index, target] of (names.length > 0 ? names : ["REPLY"]).entries()) {
      const { name, key } = await referenceOf(shell, target);
      variables.set(name, fields[index] ?? "", key);
    }
  });
  return status;
}

export async function mapfile(shell: Shell, args: string[], command: string): Promise<number> {
  const [options, [name = "MAPFILE"]] = optionsOf(command, args, "td:n:O:s:u:C:c:");
  if (options.has("C")) throw new Refusal(`${command} -C`, "use a `while read` loop");
  const reader = new LineReader(shell, inputOf(shell, command, options.get("u")));
  const delimiter = delimiterIn(options);
  const [origin = 0, skipped = 0, most = 0] = ["O", "s", "n"].map((letter) => countOf(command, options.get(letter), 0));
  return asCommand("", async () => {
    if (!options.has("O")) shell.variables.setList(name, []);
    for (let index = -skipped; index < (most || Infinity); index++) {
      reader.line = "";
      const isEnded = await reader.next(delimiter);
      if (!isEnded && reader.line === "") break;
      const end = isEnded && !options.has("t") && delimiter !== 0 ? String.fromCharCode(delimiter) : "";
      if (index >= 0) shell.variables.set(name, bytesToText(reader.line + end), String(origin + index));
      if (index % 1024 === 1023) await shell.checkpoint();
    }
    return 0;
  });
}
