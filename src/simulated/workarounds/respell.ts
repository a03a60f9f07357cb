import { logCaught } from "../../debug.ts";
import { unescaped } from "../commands/escapes.ts";
import { EXTENDED_GLOB, hiddenIn, hide, LIST_CARRIER, PLAIN_WORD, TOGGLE_CASE } from "./hidden-text.ts";
import { bytesToText, textToBytes } from "./raw-bytes.ts";

const OPERATOR = /;;&?|;&|&&|\|[|&]?|&>>?|<<<|[<>](?!\()[&|>]?|[;&()]/y;
const HERE_DOCUMENT = /<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|()<>'"\\])+)/y;
const QUOTED = /'[^'\n]*'|"[^"\n]*"/y;
const ASSIGNMENT = /^[A-Za-z_]\w*(?:\[.*\])?\+?=/s;
const STARTS_COMMAND = /^(?:if|then|elif|else|while|until|do|time|!|\{)$/;
const DECLARES = /^(?:local|declare|typeset|export|readonly)$/;
const SAFE_WORD = /^(?:[^'"{!=[]*|'(?!\d+')[^']*'|"(?!\d+")[^"]*"|[{}!]|\[\[?|!?=+|\{\w+\})$/;
/** A variable, and braces with an item that would lengthen its name. */
const BRACED_NAMES =
  /(\$[A-Za-z_]\w*)\{(?:((?=[\w.,-]*(?<=[{,])\w)[\w.-]*(?:,[\w.-]*)+)|(0|[1-9]\d?)\.\.(0|[1-9]\d?))\}/y;
/** Hiding doubles a text, and the parser takes a million characters. */
const LONGEST_HIDDEN = 100_000;
/** Deeper than this, just-bash's parser refuses the script anyway. */
const DEEPEST = 200;

/** The script cannot be read to its end. just-bash's parser will say why. */
class Unfinished extends Error {}

interface HereDocument {
  /** The index of its operator in the output. */
  slot: number;
  delimiter: string;
  isQuoted: boolean;
  stripsTabs: boolean;
}

/**
 * The same script, spelt so that just-bash's parser reads it as bash does. As written, it joins `"$a""b"` into `$ab`,
 * drops `x=1` from a list, garbles `local a=($(ls))`, and takes backslashes out of here-documents.
 */
export function respell(script: string): string {
  try {
    return new Scanner(script).commands(false);
  } catch (error) {
    logCaught(error);
    if (error instanceof Unfinished) return script;
    throw error;
  }
}

/** `text` as a word in which only `$` and backquotes expand. Its double quotes are kept, or else dropped. */
export function asQuotedWord(text: string, quotes: "kept" | "dropped"): string {
  try {
    return `"${new Scanner(text).quotedText(quotes)}"`;
  } catch (error) {
    throw error instanceof Unfinished ? new SyntaxError(`${text}: bad substitution`) : error;
  }
}

/** `text` as one word, in which blanks and operators stand for themselves. */
export function asOneWord(text: string): string {
  try {
    return PLAIN_WORD + new Scanner(text).wholeWord();
  } catch (error) {
    throw error instanceof Unfinished ? new SyntaxError(`${text}: bad substitution`) : error;
  }
}

/** With as many continued lines as it had, so that the lines after it keep their numbers. */
function hiddenScript(script: string): string {
  return `$${hide(script, "script")}${"\\\n".repeat(script.split("\n").length - 1)}`;
}

class Scanner {
  readonly #text: string;
  #at = 0;
  #depth: number;

  constructor(text: string, depth = 0) {
    this.#text = text;
    this.#depth = depth;
  }

  /** Commands, up to the end or, if nested, past the parenthesis that closes them. */
  commands(isNested: boolean): string {
    if (++this.#depth > DEEPEST) throw new Unfinished();
    const out: string[] = [];
    const documents: HereDocument[] = [];
    /** The words of the present command, without its assignments. */
    let words: string[] = [];
    let parentheses = 0;
    let cases = 0;
    let place: "command" | "pattern" | "test" | "target" = "command";
    while (this.#at < this.#text.length) {
      if (this.#take(/#[^\n]*/y) !== undefined) continue;
      const blank = this.#take(/(?:[ \t]|\\\n)+|\n/y);
      if (blank) {
        out.push(blank);
        if (blank !== "\n") continue;
        const moved = documents.splice(0).filter((document) => this.#hereDocument(document, out));
        // So that the lines after them keep their numbers.
        out.push("\n\n".repeat(moved.length));
        if (place === "command" && words[0] !== "case") words = [];
        continue;
      }
      const sum = place === "command" && /^(?:for)?$/.test(words.join()) ? this.#arithmetic("((") : undefined;
      if (sum !== undefined) {
        out.push(
          `((${(words.length > 0 ? sum.split(";") : [sum]).map((part) => part.trim() && hide(part)).join(";")}))`,
        );
        words = [];
        continue;
      }
      const [opening, dash, delimiter = ""] = this.#match(HERE_DOCUMENT) ?? [];
      if (opening) {
        const plain = delimiter.replace(/'([^']*)'|"([^"]*)"|\\(.)/g, "$1$2$3");
        documents.push({ slot: out.length, delimiter: plain, isQuoted: plain !== delimiter, stripsTabs: dash === "-" });
        out.push(opening);
        continue;
      }
      const operator = this.#take(OPERATOR);
      if (operator) {
        if (operator === ")" && place === "command" && parentheses-- === 0 && isNested) {
          this.#depth--;
          return out.join("");
        }
        out.push(operator);
        if (place === "test") continue;
        if (place === "pattern") place = operator === ")" ? "command" : place;
        else if (/[<>]/.test(operator)) place = "target";
        else if (/^;./.test(operator) && cases > 0) place = "pattern";
        else if (operator === "(") parentheses++;
        if (place !== "target") words = [];
        continue;
      }

      const isFirst: boolean = place === "command" && words.length === 0;
      const word = place === "test" && words.at(-1) === "=~" ? this.#regex() : this.#word(isFirst, words[0]);
      const keepsForm = isFirst || place === "test" || words[0] === "function" || /(?:^|[=:])~/.test(word);
      const needsHelp = !SAFE_WORD.test(word) && (/^(?:['"]|!\()/.test(word) || !keepsForm);
      out.push(needsHelp ? PLAIN_WORD + word : word);
      if (place === "target") place = "command";
      else if (word === "esac" && cases > 0 && (isFirst || place === "pattern"))
        [cases, place] = [cases - 1, "command"];
      else if (word === "in" && words[0] === "case" && words.length === 2)
        [cases, place, words] = [cases + 1, "pattern", []];
      else if (words[0] === "function" && word === "{") words = [];
      else if (!isFirst || !(STARTS_COMMAND.test(word) || ASSIGNMENT.test(word) || /^\d+$/.test(word))) {
        if (word === (isFirst ? "[[" : place === "test" && "]]")) place = isFirst ? "test" : "command";
        // Only the first words and the last tell anything.
        words[Math.min(words.length, 3)] = word;
        if (word === "]]" && words[0] === "[[") words = [];
      }
    }
    if (isNested) throw new Unfinished();
    return out.join("");
  }

  /** Up to the closing quote, or to the end of a text whose own quotes are no syntax. */
  quotedText(quotes: "closing" | "kept" | "dropped"): string {
    let out = "";
    while (this.#at < this.#text.length) {
      const plain = this.#take(/[^"\\$`]+|\\[^"]/y);
      if (plain) out += plain;
      else if (this.#take(/\\"/y)) out += quotes === "kept" ? '\\\\\\"' : '\\"';
      else if (this.#take(/\\/y)) out += "\\\\";
      else if (!this.#take(/"/y)) out += this.#expansion(true);
      else if (quotes === "closing") return out;
      else if (quotes === "kept") out += '\\"';
    }
    if (quotes === "closing") throw new Unfinished();
    return out;
  }

  wholeWord(): string {
    let out = "";
    while (this.#at < this.#text.length)
      out += this.#take(/[^'"\\$`]+/y)?.replace(/[\s;&|()<>#]/g, "\\$&") ?? this.#quotedOrExpanded();
    return out;
  }

  #word(isFirst: boolean, command = ""): string {
    let out = (isFirst && this.#take(/[A-Za-z_]\w*\[[^\]\n'"$]*\]\+?=/y)) || "";
    if (this.#take(/~\+(?=[\s/;&|)]|$)/y)) out += '"$PWD"';
    for (;;) {
      const piece =
        this.#take(/[^ \t\n;&|()<>'"\\$`]+/y) ??
        (isFirst || command === "[[" ? undefined : this.#bracedNames()) ??
        this.#quotedOrExpanded();
      if (piece !== undefined) out += piece;
      else if (this.#sees("<(") || this.#sees(">(")) out += `${this.#take(/../y)}${this.commands(true)} )`;
      else if (!this.#sees("(")) return out;
      else if (/[@*+?!]$/.test(out) && !(isFirst && out === "!"))
        out += this.#group((text) => text) + (command === "[[" ? "" : EXTENDED_GLOB);
      else if (ASSIGNMENT.exec(out)?.[0] !== out) return out;
      else if (isFirst) out += this.#list();
      else if (DECLARES.test(command)) out += `$(${LIST_CARRIER}=${this.#list()} )`;
      else out += this.#group((text) => text.replace(/[()|&<>;\s]/g, "\\$&"));
    }
  }

  /** Braces expand before variables do, so `$a{1,2}` is `$a1 $a2`. */
  #bracedNames(): string | undefined {
    const [, name, list, from, to] = this.#match(BRACED_NAMES) ?? [];
    if (!name) return undefined;
    const count = Math.abs(Number(to) - Number(from)) + 1;
    const items =
      list?.split(",") ?? Array.from({ length: count }, (_, n) => Number(from) + (Number(from) < Number(to) ? n : -n));
    return items.length > 1 ? `{${items.map((item) => name + item)}}` : name + items[0];
  }

  #quotedOrExpanded(): string | undefined {
    if (this.#take(/\$?"/y)) return `"${this.quotedText("closing")}"`;
    if (this.#sees("$") || this.#sees("`")) return this.#expansion(false);
    const quoted = this.#take(/'[^']*'|\\.?/sy);
    if (quoted === undefined && this.#sees("'")) throw new Unfinished();
    return quoted;
  }

  #list(): string {
    let out = this.#take(/\(/y) ?? "";
    while (!this.#take(/\)/y)) {
      if (this.#take(/#[^\n]*/y) !== undefined) continue;
      const blank = this.#take(/(?:[ \t\n]|\\\n)+/y);
      const key = blank ? "" : (this.#take(/\[[^\]\n'"$`]*\](?=\+?=)/y) ?? "").replace(/\s/g, "\\$&");
      const word = blank ?? key + this.#word(false);
      if (!word) throw new Unfinished();
      out += blank || SAFE_WORD.test(word) || word.startsWith("~") ? word : PLAIN_WORD + word;
    }
    return `${out})`;
  }

  /** From a parenthesis to its partner. `spell` is given each run of unquoted text. */
  #group(spell: (text: string) => string): string {
    let out = "";
    let depth = 0;
    do {
      const text = this.#take(/[()]|[^()'"\\$`]+/y);
      const piece = text === undefined ? this.#quotedOrExpanded() : spell(text);
      if (piece === undefined) throw new Unfinished();
      out += piece;
      depth += Number(text === "(") - Number(text === ")");
    } while (depth > 0);
    return out;
  }

  #regex(): string {
    const spell = (text: string): string => `$${hide(text, "text")}`;
    let out = "";
    for (;;) {
      const text = this.#take(/(?:[^ \t\n;&()<>'"\\$`]|\$(?![\w{(@*#?'"]))+/y);
      const piece = text ? spell(text) : this.#sees("(") ? this.#group(spell) : this.#quotedOrExpanded();
      if (piece === undefined) return out;
      out += piece;
    }
  }

  /** What starts at a `$` or a backquote. */
  #expansion(isQuoted: boolean, inBraces = false): string {
    const [, old] = this.#match(/`((?:\\.|[^`\\])*)`/sy) ?? [];
    if (old !== undefined) {
      return hiddenScript(old.replace(isQuoted ? /\\([\\$`"])/g : /\\([\\$`])/g, "$1"));
    }
    const [, escapes] = ((!isQuoted || inBraces) && this.#match(/\$'((?:\\.|[^'\\])*)'/sy)) || [];
    if (escapes !== undefined) {
      const [text = ""] = bytesToText(unescaped(textToBytes(escapes), "quote")).split("\0");
      return `"${text.replace(/[\\$`"]/g, "\\$&").replaceAll("\n", `$$${hide("\n", "text")}`)}"`;
    }
    const sum = this.#arithmetic("$((");
    if (sum !== undefined) return `$((${hiddenIn(sum) ? sum : hide(sum)}))`;
    if (this.#take(/\$\(/y)) {
      const start = this.#at;
      const script = this.commands(true);
      // The parser finds the end of a substitution by counting, which parentheses, nested quotes and documents upset.
      return script.length < LONGEST_HIDDEN && /[()]|<<|\$'/.test(script)
        ? hiddenScript(this.#text.slice(start, this.#at - 1))
        : `$(${script})`;
    }
    if (this.#sees("${")) return this.#braces(isQuoted);
    const simple = this.#take(/\$(?:[A-Za-z_]\w*|[\d$#@*?!-])?/y);
    if (!simple) throw new Unfinished();
    return simple;
  }

  #braces(isQuoted: boolean): string {
    if (++this.#depth > DEEPEST) throw new Unfinished();
    let out = this.#take(/\$\{[!#]?(?:\w+|[@*#?$!-])?/y) ?? "";
    const start = out.length;
    while (!this.#take(/\}/y)) {
      const isDefault = /^(?:\[.*?\])?:?[-=?+]/.test(out.slice(start, start + 200));
      const toggles = out.length === start ? this.#take(/~~?(?=\})/y) : undefined;
      if (toggles) out += "^".repeat(toggles.length) + TOGGLE_CASE;
      else if (this.#take(/\{/y)) out += '"{"';
      else if (isQuoted && isDefault && this.#take(/'/y)) out += `$${hide("'", "text")}`;
      else if (this.#sees("$") || this.#sees("`")) {
        const inner = this.#expansion(isQuoted, true);
        // The parser would cut it at the first slash, colon or bracket inside.
        out += !isDefault && /^\$[{(]/.test(inner) ? `$${hide(inner)}` : inner;
      } else {
        const piece = this.#take(/[^{}'"\\$`]+/y) ?? this.#quotedOrExpanded();
        if (piece === undefined) throw new Unfinished();
        out += piece;
      }
    }
    this.#depth--;
    return `${out}}`;
  }

  /** The text between `opening` and `))`. Undefined where these are two subshells. */
  #arithmetic(opening: string): string | undefined {
    if (!this.#sees(opening)) return undefined;
    const start = this.#at + opening.length;
    let depth = 0;
    for (let at = start; at < this.#text.length; at++) {
      QUOTED.lastIndex = at;
      if (QUOTED.test(this.#text)) at = QUOTED.lastIndex - 1;
      else if (this.#text[at] === "(") depth++;
      if (this.#text[at] !== ")" || depth-- > 0) continue;
      if (this.#text[at + 1] !== ")") return undefined;
      this.#at = at + 2;
      return this.#text.slice(start, at);
    }
    return undefined;
  }

  /** A document that expands becomes a here-string, whose text the parser keeps. Returns whether it did. */
  #hereDocument({ slot, delimiter, isQuoted, stripsTabs }: HereDocument, out: string[]): boolean {
    const start = this.#at;
    let body = "";
    let isEnded = false;
    let isJoined = false;
    while (!isEnded && this.#at < this.#text.length) {
      const raw = this.#take(/[^\n]*\n?/y) ?? "";
      const line: string = (stripsTabs && !isJoined ? raw.replace(/^\t+/, "") : raw).replace(/\n$/, "");
      isEnded = line === delimiter && !isJoined;
      isJoined = !isQuoted && /(?<!\\)(?:\\\\)*\\$/.test(line);
      if (!isEnded) body += `${line}\n`;
    }
    const moves = !isQuoted && body !== "";
    if (moves) out[slot] = `<<<${PLAIN_WORD}"${new Scanner(body.slice(0, -1), this.#depth).quotedText("kept")}"`;
    else out.push(this.#text.slice(start, this.#at));
    return moves;
  }

  #sees(text: string): boolean {
    return this.#text.startsWith(text, this.#at);
  }

  #match(pattern: RegExp): RegExpExecArray | undefined {
    pattern.lastIndex = this.#at;
    const found = pattern.exec(this.#text) ?? undefined;
    if (found) this.#at = pattern.lastIndex;
    return found;
  }

  #take(pattern: RegExp): string | undefined {
    return this.#match(pattern)?.[0];
  }
}
