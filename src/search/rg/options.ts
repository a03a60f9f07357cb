import { CommandLine, type OptionName, OptionTable } from "../../command-line.ts";
import { SearchError } from "../search.ts";

const OPTIONS = [
  "regexp|e=",
  "file|f=",
  "ignore-case|i",
  "case-sensitive|s",
  "smart-case|S",
  "fixed-strings|F",
  "word-regexp|w",
  "line-regexp|x",
  "invert-match|v",
  "multiline|U",
  "multiline-dotall",
  "pcre2|P",
  "max-count|m=",
  "text|a",
  "binary",
  "search-zip|z",

  "glob|g=",
  "iglob=",
  "glob-case-insensitive",
  "type|t=",
  "type-not|T=",
  "type-add=",
  "type-clear=",
  "hidden|.",
  "no-hidden",
  "unrestricted|u",
  "no-ignore",
  "no-ignore-dot",
  "no-ignore-vcs",
  "no-ignore-exclude",
  "no-ignore-parent",
  "no-ignore-global",
  "no-require-git",
  "ignore-file=",
  "follow|L",
  "max-depth|d=",
  "maxdepth=",
  "max-filesize=",

  "count|c",
  "count-matches",
  "include-zero",
  "files-with-matches|l",
  "files-without-match",
  "files",
  "json",
  "quiet|q",
  "stats",
  "only-matching|o",
  "replace|r=",
  "line-number|n",
  "no-line-number|N",
  "column",
  "no-column",
  "byte-offset|b",
  "vimgrep",
  "with-filename|H",
  "no-filename|I",
  "heading",
  "no-heading",
  "null|0",
  "after-context|A=",
  "before-context|B=",
  "context|C=",
  "passthru",
  "context-separator=",
  "no-context-separator",
  "max-columns|M=",
  "max-columns-preview",
  "trim",
  "no-messages",

  "sort=",
  "sort-files",
  "color=",
  "threads|j=",
  "line-buffered",
  "no-config",
  "type-list",
  "help|h",
] as const;

const TABLE = new OptionTable(OPTIONS, { abbreviations: true });

export const USAGE: string = TABLE.usage("rg [OPTION]... PATTERN [PATH]...");

const SIZE_UNITS = ["", "K", "M", "G"];

/** A ripgrep command line. */
export class RgOptions extends CommandLine<OptionName<(typeof OPTIONS)[number]>> {
  constructor(args: string[]) {
    super(args, TABLE);
    this.choice("sort", "path", "none");
    this.choice("color", "never", "auto", "always", "ansi");
    if (this.has("regexp", "file", "files", "type-list", "help")) return;
    const value = this.operands.shift();
    if (value === undefined) throw new SearchError("ripgrep requires at least one pattern to execute a search");
    this.given.push({ name: "regexp", value });
  }

  get report(): "lines" | "json" | "count" | "count-matches" | "files-with-matches" | "files-without-match" {
    const report = this.last("count", "count-matches", "files-with-matches", "files-without-match", "json") ?? "lines";
    if (report === "count-matches" && this.has("invert-match")) return "count";
    return report === "count" && this.has("only-matching") && !this.has("invert-match") ? "count-matches" : report;
  }

  /** Whether it searches standard input for want of a path. */
  takesStdin(hasStdin: boolean): boolean {
    return this.operands.length === 0 && hasStdin && !this.has("files") && !this.values("file").includes("-");
  }

  /** How many times `-u` was given. */
  get unrestricted(): number {
    return this.all("unrestricted").length;
  }

  get maxFileBytes(): number {
    const text = this.value("max-filesize");
    if (text === undefined) return Infinity;
    const [, count, unit = ""] = /^(\d+)([KMG]?)$/i.exec(text) ?? [];
    if (!count) throw new SearchError(`${text}: invalid size for --max-filesize`);
    return Number(count) * 1024 ** SIZE_UNITS.indexOf(unit.toUpperCase());
  }
}
