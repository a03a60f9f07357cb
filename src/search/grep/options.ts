import type { Dialect } from "../../regex/pattern.ts";
import { Arguments, flag, usage, valued } from "../arguments.ts";
import { SearchError } from "../search.ts";

const OPTIONS = {
  "basic-regexp": flag("G"),
  "extended-regexp": flag("E"),
  "fixed-strings": flag("F"),
  "perl-regexp": flag("P"),
  regexp: valued("e"),
  file: valued("f"),
  "ignore-case": flag("i"),
  "no-ignore-case": flag(),
  "word-regexp": flag("w"),
  "line-regexp": flag("x"),
  "null-data": flag("z"),
  "invert-match": flag("v"),
  count: flag("c"),
  "files-with-matches": flag("l"),
  "files-without-match": flag("L"),
  "max-count": valued("m"),
  "only-matching": flag("o"),
  quiet: flag("q"),
  silent: flag(),
  "no-messages": flag("s"),
  "line-number": flag("n"),
  "byte-offset": flag("b"),
  "with-filename": flag("H"),
  "no-filename": flag("h"),
  label: valued(),
  null: flag("Z"),
  "after-context": valued("A"),
  "before-context": valued("B"),
  context: valued("C"),
  "group-separator": valued(),
  "no-group-separator": flag(),
  recursive: flag("r"),
  "dereference-recursive": flag("R"),
  directories: valued("d"),
  devices: valued("D"),
  include: valued(),
  exclude: valued(),
  "exclude-from": valued(),
  "exclude-dir": valued(),
  text: flag("a"),
  "skip-binary": flag("I"),
  "binary-files": valued(),
  binary: flag("U"),
  color: flag(),
  colour: flag(),
  "line-buffered": flag(),
  version: flag("V"),
  help: flag(),
};

export const USAGE: string = usage("grep [OPTION]... PATTERNS [FILE]...", OPTIONS);

const DIALECTS = {
  "basic-regexp": "basic",
  "extended-regexp": "extended",
  "fixed-strings": "fixed",
  "perl-regexp": "perl",
} as const;

/** A grep command line. */
export class GrepOptions extends Arguments<keyof typeof OPTIONS> {
  readonly dialect: Dialect;

  constructor(args: string[], dialect: Dialect) {
    super(args, OPTIONS, "context");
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
