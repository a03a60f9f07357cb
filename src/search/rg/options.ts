import { Arguments, flag, usage, valued } from "../arguments.ts";
import { SearchError } from "../search.ts";

const OPTIONS = {
  regexp: valued("e"),
  file: valued("f"),
  "ignore-case": flag("i"),
  "case-sensitive": flag("s"),
  "smart-case": flag("S"),
  "fixed-strings": flag("F"),
  "word-regexp": flag("w"),
  "line-regexp": flag("x"),
  "invert-match": flag("v"),
  multiline: flag("U"),
  "multiline-dotall": flag(),
  pcre2: flag("P"),
  "max-count": valued("m"),
  text: flag("a"),
  binary: flag(),
  "search-zip": flag("z"),

  glob: valued("g"),
  iglob: valued(),
  "glob-case-insensitive": flag(),
  type: valued("t"),
  "type-not": valued("T"),
  "type-add": valued(),
  "type-clear": valued(),
  hidden: flag("."),
  "no-hidden": flag(),
  unrestricted: flag("u"),
  "no-ignore": flag(),
  "no-ignore-dot": flag(),
  "no-ignore-vcs": flag(),
  "no-ignore-exclude": flag(),
  "no-ignore-parent": flag(),
  "no-ignore-global": flag(),
  "no-require-git": flag(),
  "ignore-file": valued(),
  follow: flag("L"),
  "max-depth": valued("d"),
  maxdepth: valued(),
  "max-filesize": valued(),

  count: flag("c"),
  "count-matches": flag(),
  "include-zero": flag(),
  "files-with-matches": flag("l"),
  "files-without-match": flag(),
  files: flag(),
  json: flag(),
  quiet: flag("q"),
  stats: flag(),
  "only-matching": flag("o"),
  replace: valued("r"),
  "line-number": flag("n"),
  "no-line-number": flag("N"),
  column: flag(),
  "no-column": flag(),
  "byte-offset": flag("b"),
  vimgrep: flag(),
  "with-filename": flag("H"),
  "no-filename": flag("I"),
  heading: flag(),
  "no-heading": flag(),
  null: flag("0"),
  "after-context": valued("A"),
  "before-context": valued("B"),
  context: valued("C"),
  passthru: flag(),
  "context-separator": valued(),
  "no-context-separator": flag(),
  "max-columns": valued("M"),
  "max-columns-preview": flag(),
  trim: flag(),
  "no-messages": flag(),

  sort: valued(),
  "sort-files": flag(),
  color: valued(),
  threads: valued("j"),
  "line-buffered": flag(),
  "no-config": flag(),
  "type-list": flag(),
  help: flag("h"),
};

export const USAGE: string = usage("rg [OPTION]... PATTERN [PATH]...", OPTIONS);

const SIZE_UNITS = ["", "K", "M", "G"];

/** A ripgrep command line. */
export class RgOptions extends Arguments<keyof typeof OPTIONS> {
  constructor(args: string[]) {
    super(args, OPTIONS);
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

  /** Whether it searches standard input for want of a path. just-bash shows an empty pipe like none. */
  takesStdin(stdin: Uint8Array): boolean {
    return this.operands.length === 0 && stdin.length > 0 && !this.has("files") && !this.values("file").includes("-");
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
