import { characterIn, INVALID } from "../../regex/characters.ts";
import { asCommand } from "../steps/errors.ts";
import { referenceOf } from "../words/parameters.ts";
import { backslashed } from "../words/quote.ts";
import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, bytesToText, stdoutBytes, textToBytes } from "../workarounds/raw-bytes.ts";
import { CONVERSION, type Conversion, conversionOf, formatFloat, formatInteger, formatText } from "./c-format.ts";
import type { Call, Tool } from "./call.ts";
import { beforeStop, unescaped } from "./escapes.ts";
import { longDouble } from "./long-double.ts";
import { quoteIfOdd } from "./wording.ts";

/** Of the first character, or of the first byte where that starts none. */
function codeOf(call: Call, bytes: Bytes): number {
  const code = bytes === "" || call.parent.hasSingleBytes ? INVALID : characterIn(bytes, 0);
  return code === INVALID ? bytes.charCodeAt(0) || 0 : code;
}

function numberIn(call: Call, arg: string, syntax: RegExp): string {
  if (/^['"]/.test(arg)) return String(codeOf(call, textToBytes(arg.slice(1))));
  const [found = ""] = syntax.exec(arg.trimStart()) ?? [];
  if (found !== arg.trimStart()) call.fail(`${arg}: invalid number`);
  return found || "0";
}

function integerIn(call: Call, arg: string): bigint {
  const text = numberIn(call, arg, /^[+-]?(?:0x[\da-f]+|0[0-7]*|\d+)/i);
  const size = BigInt(text.replace(/^[+-]/, "").replace(/^0(?=\d)/, "0o"));
  return text.startsWith("-") ? -size : size;
}

async function convert(call: Call, conversion: Conversion, arg: string | undefined): Promise<Bytes> {
  const { letter } = conversion;
  if (letter === "s") return formatText(textToBytes(arg ?? ""), conversion);
  if (letter === "c") return formatText(textToBytes(arg ?? "")[0] ?? "\0", conversion);
  if (letter === "b") return formatText(unescaped(textToBytes(arg ?? ""), "argument"), conversion);
  if (/^[diouxX]$/.test(letter)) return formatInteger(integerIn(call, arg ?? ""), conversion);
  if (/^[eEfFgG]$/.test(letter)) {
    const text = numberIn(call, arg ?? "", /^[+-]?(?:0x[\da-f]+|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)/i);
    const value = Number(text);
    const isShort = text.length + (conversion.precision ?? 0) < 1000;
    const isDecimal = value !== 0 && Number.isFinite(value) && !/x/i.test(text);
    return formatFloat(value, conversion, isShort && isDecimal ? longDouble(text) : undefined);
  }
  if (letter !== "q" && !letter.endsWith(")T")) {
    throw /[aAQ]/.test(letter) ? new Refusal(`%${letter}`) : new Error(`\`${letter}': invalid format character`);
  }
  if (letter === "q")
    return formatText(
      textToBytes((call.isBuiltin ? backslashed : quoteIfOdd)(call.parent.inLocale(arg ?? ""))),
      conversion,
    );
  return formatText(stdoutBytes(await call.builtin([`%${letter}`, arg ?? ""])), conversion);
}

async function format(call: Call, template: Bytes, args: string[], write: (bytes: Bytes) => void): Promise<void> {
  let next = 0;
  do {
    let at = 0;
    for (const found of template.matchAll(CONVERSION)) {
      write(unescaped(template.slice(at, found.index)));
      at = found.index + found[0].length;
      if (found[0] === "%%") {
        write("%");
        continue;
      }
      const conversion = conversionOf(found.slice(1), () => Number(integerIn(call, args[next++] ?? "")));
      const arg = args[next++];
      const cut = conversion.letter === "b" ? beforeStop(arg ?? "") : undefined;
      write(await convert(call, conversion, cut ?? arg));
      if (cut !== undefined) return;
    }
    write(unescaped(template.slice(at)));
  } while (next > 0 && next < args.length);
}

/** just-bash's `printf` writes `\xe9` as two bytes, rounds halves up, and loses the digits of large numbers. */
export const printf: Tool = {
  name: "printf",
  options: "v=",
  ordered: true,
  async run(call) {
    const [template, ...args] = call.operands;
    if (template === undefined) return call.fail("usage: printf [-v var] format [arguments]", 2);
    const variable = call.options.value("v");
    if (variable === undefined) return format(call, textToBytes(template), args, (bytes) => call.write(bytes));
    if (!/^[A-Za-z_]\w*(?:\[.+\])?$/s.test(variable)) return call.fail(`\`${variable}': not a valid identifier`, 2);
    let value = "";
    await format(call, textToBytes(template), args, (bytes) => {
      value += bytes;
      call.checkRoom(value.length);
    });
    await asCommand("", async () => {
      const { name, key } = await referenceOf(call.parent, variable);
      call.parent.variables.set(name, bytesToText(value.split("\0")[0] ?? ""), key);
    });
  },
};

/** just-bash's `echo` writes `\xe9` as two bytes. */
export const echo: Tool = {
  name: "echo",
  async run(call) {
    const { isSh, state } = call.parent;
    // dash's always expands escapes, and knows only -n.
    const start = call.args.findIndex((arg, at) => (isSh ? at > 0 || arg !== "-n" : !/^-[neE]+$/.test(arg)));
    const flags = call.args.slice(0, start < 0 ? undefined : start).join("");
    const text = textToBytes(start < 0 ? "" : call.args.slice(start).join(" "));
    const expands = /[eE]/.test(flags)
      ? flags.lastIndexOf("e") > flags.lastIndexOf("E")
      : isSh || state.shoptOptions.xpg_echo;
    const cut = expands ? beforeStop(text) : undefined;
    call.write(
      (expands ? unescaped(cut ?? text, "echo") : text) + (flags.includes("n") || cut !== undefined ? "" : "\n"),
    );
  },
};
