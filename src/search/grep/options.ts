import { CommandLine, type OptionName, OptionTable } from "../../command-line.ts";
import type { Dialect } from "../../regex/pattern.ts";
import { SearchError } from "../search.ts";

const OPTIONS = [
  "basic-regexp|G",
  "extended-regexp|E",
  "fixed-strings|F",
  "perl-regexp|P",
  "regexp|e=",
  "file|f=",
  "ignore-case|i",
  "no-ignore-case",
  "word-regexp|w",
  "line-regexp|x",
  "null-data|z",
  "invert-match|v",
  "count|c",
  "files-with-matches|l",
  "files-without-match|L",
  "max-count|m=",
  "only-matching|o",
  "quiet|q",
  "silent",
  "no-messages|s",
  "line-number|n",
  "byte-offset|b",
  "with-filename|H",
  "no-filename|h",
  "label=",
  "null|Z",
  "after-context|A=",
  "before-context|B=",
  "context|C=",
  "group-separator=",
  "no-group-separator",
  "recursive|r",
  "dereference-recursive|R",
  "directories|d=",
  "devices|D=",
  "include=",
  "exclude=",
  "exclude-from=",
  "exclude-dir=",
  "text|a",
  "skip-binary|I",
  "binary-files=",
  "binary|U",
  "color",
  "colour",
  "line-buffered",
  "version|V",
  "help",
] as const;

const TABLE = new OptionTable(OPTIONS, { abbreviations: true, digits: "context" });

export const USAGE: string = TABLE.usage("grep [OPTION]... PATTERNS [FILE]...");

const DIALECTS = {
  "basic-regexp": "basic",
  "extended-regexp": "extended",
  "fixed-strings": "fixed",
  "perl-regexp": "perl",
} as const;

/** A grep command line. */
export class GrepOptions extends CommandLine<OptionName<(typeof OPTIONS)[number]>> {
  readonly dialect: Dialect;

  constructor(args: string[], dialect: Dialect) {
    super(args, TABLE);
    if (!this.has("regexp", "file", "help", "version")) {
      const value = this.operands.shift();
      if (value === undefined) throw new SearchError("missing pattern");
      this.given.push({ name: "regexp", value });
    }
    const chosen = this.last("basic-regexp", "extended-regexp", "fixed-strings", "perl-regexp");
    this.dialect = chosen ? DIALECTS[chosen] : dialect;
  }

  get folders(): "read" | "skip" | "recurse" {
    const option = this.last("recursive", "dereference-recursive", "directories");
    return option && option !== "directories"
      ? "recurse"
      : (this.choice("directories", "read", "skip", "recurse") ?? "read");
  }

  get report(): "nothing" | "files-with-matches" | "files-without-match" | "count" | "lines" {
    if (this.has("quiet", "silent")) return "nothing";
    return this.last("files-with-matches", "files-without-match") ?? this.last("count") ?? "lines";
  }

  get maxCount(): number {
    return /^-\d+$/.test(this.value("max-count") ?? "") ? Infinity : (this.number("max-count") ?? Infinity);
  }

  get binaryFiles(): "binary" | "text" | "without-match" {
    const option = this.last("text", "skip-binary");
    if (option && this.isOn(option, "binary-files")) return option === "text" ? "text" : "without-match";
    return this.choice("binary-files", "binary", "text", "without-match") ?? "binary";
  }

  /** The line between groups of context, if there is one. */
  get groupSeparator(): string | undefined {
    if (!this.has("before-context", "after-context", "context") || this.isOn("no-group-separator", "group-separator"))
      return undefined;
    return this.value("group-separator") ?? "--";
  }
}
