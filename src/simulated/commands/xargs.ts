import { SIGPIPE_STATUS } from "../steps/guard.ts";
import { Device } from "../streams/channel.ts";
import { tracedWord } from "../words/quote.ts";
import { type Bytes, bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import { type Call, linesOf, type Tool } from "./call.ts";
import { unescaped } from "./escapes.ts";
import { partsOf, wholeLines } from "./ranged-input.ts";
import { sizeOf } from "./size.ts";

const WORD = /(?:\\.|"[^"]*"|'[^']*'|[^ \t\\"'])+["']?|["']/gs;
/** GNU's, on Linux. */
const COMMAND_BYTES = 128 * 1024;
const NUL_WARNING =
  "WARNING: a NUL character occurred in the input.  It cannot be passed through in the argument list.  Did you mean to use the --null option?";

class UnmatchedQuote extends Error {}

function unquoted(word: Bytes): Bytes {
  return word.replace(/\\(.)|"([^"]*)"|'([^']*)'|["']/gs, (quote, ...inner: (string | undefined)[]) => {
    const text = inner[0] ?? inner[1] ?? inner[2];
    if (text !== undefined) return text;
    const kind = quote === '"' ? "double" : "single";
    throw new UnmatchedQuote(
      `unmatched ${kind} quote; by default quotes are special to xargs unless you use the -0 option`,
    );
  });
}

/** An argument ends at a NUL, as after `find -print0` without `-0`. */
function beforeNul(arg: string): string {
  return arg.split("\0", 1)[0] as string;
}

/** Each item as it arrives, and whether it is the last of its line. */
async function* itemsOf(call: Call, isWholeLine: boolean): AsyncGenerator<[item: Bytes, endsLine: boolean]> {
  const { options } = call;
  const delimiter = options.has("0")
    ? "\0"
    : options
        .values("d")
        .map((given) => unescaped(textToBytes(given)))
        .at(-1);
  if (delimiter !== undefined && delimiter.length !== 1)
    throw new Error("the delimiter must be a single character or an escape sequence");
  /** Lines that end in a backslash, which quotes the newline. */
  let open = "";
  async function* lines(): AsyncGenerator<Bytes[]> {
    for await (const part of wholeLines(call, partsOf(call, options.value("a") ?? "-"), delimiter))
      yield linesOf(part, delimiter);
    if (open) yield [""];
  }
  let hasWarned = false;
  for await (const some of lines()) {
    for (const next of some) {
      if (delimiter !== undefined) {
        yield [next, true];
        continue;
      }
      if (!hasWarned && next.includes("\0")) {
        call.warn(`xargs: ${NUL_WARNING}\n`);
        hasWarned = true;
      }
      const line = open + next;
      open = /(?<!\\)(?:\\\\)*\\$/.test(next) ? `${line}\n` : "";
      if (open) continue;
      const text = line.replace(/^[ \t\r\f\v]+/, "");
      const words = isWholeLine ? [text] : (text.match(WORD) ?? []).map((word) => word.replace(/^[\r\f\v]+/, ""));
      for (const [index, word] of words.filter(Boolean).entries()) {
        if (word === options.value("E")) return;
        yield [unquoted(word), index === words.length - 1 && (isWholeLine || !/[ \t]$/.test(line))];
      }
    }
  }
}

async function* commandsOf(call: Call): AsyncGenerator<string[]> {
  const { options } = call;
  const [name = "echo", ...args] = call.operands;
  const mode = options.last("I", "i", "n", "L");
  const size = mode === "n" || mode === "L" ? sizeOf(options.value(mode) ?? "") : Infinity;
  if (size < 1) throw new Error(`value 0 for -${mode} option should be >= 1`);
  if (options.has("I", "i") && mode !== "L" && (mode !== "n" || size === 1)) {
    const placeholder = options.value("I") ?? (options.value("i") || "{}");
    for await (const [item] of itemsOf(call, true))
      yield [name, ...args.map((arg) => beforeNul(arg.replaceAll(placeholder, () => bytesToText(item))))];
    return;
  }
  const room = (options.number("s") ?? COMMAND_BYTES) - Buffer.byteLength([name, ...args, ""].join(" "));
  let [items, count, bytes, hasRun] = [[] as string[], 0, 0, false];
  const take = (): string[] => {
    const words = [name, ...args, ...items];
    [items, count, bytes, hasRun] = [[], 0, 0, true];
    return words;
  };
  try {
    for await (const [item, endsLine] of itemsOf(call, false)) {
      if (items.length > 0 && bytes + item.length + 1 > room) yield take();
      items.push(beforeNul(bytesToText(item)));
      bytes += item.length + 1;
      if (mode === "n" || endsLine) count++;
      if (count === size) yield take();
    }
  } catch (error) {
    // With -L, GNU's never runs a part of a line.
    if (error instanceof UnmatchedQuote && items.length > 0 && mode !== "L") yield take();
    throw error;
  }
  if (items.length > 0 || !(hasRun || options.has("r"))) yield take();
}

/** just-bash's `xargs` splits the lines of `-I` at blanks, knows no quotes and no attached values, and passes on no variables. */
export const xargs: Tool = {
  name: "xargs",
  options:
    "0|null d|delimiter= E= I= i|replace? n|max-args= L|max-lines= P|max-procs= r|no-run-if-empty s|max-chars= t|verbose a|arg-file=",
  ordered: true,
  async run(call) {
    const { options, parent } = call;
    const most = options.number("P") === 0 ? Infinity : (options.number("P") ?? 1);
    const running = new Set<Promise<void>>();
    const run = async (words: string[]): Promise<void> => {
      const status = await call.run(words, { stdin: options.has("a") ? undefined : new Device() });
      if (status === 0 || call.exitCode > 123) return;
      if (status === 255) call.fail(`${words[0]}: exited with status 255; aborting`, 124);
      else call.exitCode = status === 126 || status === 127 ? status : status === SIGPIPE_STATUS ? 125 : 123;
    };
    try {
      for await (const words of commandsOf(call)) {
        if (options.has("t")) call.warn(`${words.map(tracedWord).join(" ")}\n`);
        // The next starts when this one ends or has to wait.
        const waits = most > 1 && parent.run.nextWait();
        const job: Promise<void> = run(words).finally(() => running.delete(job));
        running.add(job);
        await Promise.race(waits && running.size < most ? [...running, waits] : running);
        if (call.exitCode > 123) break;
      }
    } finally {
      await Promise.all(running);
    }
  },
};
