import type { Matcher } from "../../regex/matcher.ts";
import type { Pattern } from "../../regex/pattern.ts";
import type { Selection } from "../lines.ts";
import { toRaw } from "../search.ts";
import type { RgOptions } from "./options.ts";
import { type Replace, replacer } from "./replace.ts";
import { newStats, type Stats } from "./stats.ts";

/** What the options say about each file. Texts are raw. */
export interface RgStyle {
  selection: Selection;
  report: RgOptions["report"];
  quiet: boolean;
  /** What a NUL means in a file that was not named. One that was is never skipped. */
  binary: "skip" | "report" | "text";
  /** Whether a file without a match shows in the answer. */
  needsEveryFile: boolean;
  includesZero: boolean;
  onlyMatching: boolean;
  vimgrep: boolean;
  columns: boolean;
  offsets: boolean;
  heading: boolean;
  trims: boolean;
  maxColumns: number;
  previews: boolean;
  replace: Replace | undefined;
  afterName: string | undefined;
  betweenGroups: string;
  betweenFiles: string;
  /** Of all files, if they are to be shown. */
  totals: Stats | undefined;
}

export function rgStyle(options: RgOptions, pattern: Pattern, matcher: Matcher): RgStyle {
  const { report } = options;
  const quiet = options.has("quiet");
  const passthru = options.isOn("passthru", "before-context", "after-context", "context");
  const context = (side: "before-context" | "after-context"): number =>
    passthru ? 0 : (options.number(side) ?? options.number("context") ?? 0);
  const [before, after] = [context("before-context"), context("after-context")];
  const vimgrep = options.has("vimgrep");
  const columns = options.isOn("column", "no-column") || (vimgrep && !options.has("no-column"));
  const numbering = options.last("line-number", "no-line-number");
  const invert = options.has("invert-match");
  const totals = options.has("stats") || report === "json" ? newStats() : undefined;
  const maxCount = options.number("max-count") ?? Infinity;
  const oneIsEnough = !totals && (quiet || report.startsWith("files"));
  const heading = options.isOn("heading", "no-heading") && !vimgrep;
  const hasGroups = before + after > 0 && !options.isOn("no-context-separator", "context-separator");
  const betweenGroups = hasGroups ? `${toRaw(options.value("context-separator") ?? "--")}\n` : "";
  const replacement = options.value("replace");
  const includesZero = options.has("include-zero");
  return {
    selection: {
      matcher,
      invert,
      maxCount: oneIsEnough ? Math.min(maxCount, 1) : maxCount,
      before,
      after,
      passthru,
      numbers: numbering ? numbering === "line-number" : columns || vimgrep || report === "json",
    },
    report,
    quiet,
    binary: options.has("text") ? "text" : options.has("binary") || options.unrestricted > 2 ? "report" : "skip",
    needsEveryFile: invert || passthru || includesZero || report === "files-without-match" || totals !== undefined,
    includesZero,
    onlyMatching: options.has("only-matching"),
    vimgrep,
    columns,
    offsets: options.has("byte-offset"),
    heading,
    trims: options.has("trim"),
    maxColumns: options.number("max-columns") || Infinity,
    previews: options.has("max-columns-preview"),
    replace: replacement === undefined ? undefined : replacer(replacement, pattern),
    afterName: options.has("null") ? "\0" : undefined,
    betweenGroups,
    betweenFiles: report !== "lines" ? "" : heading ? "\n" : betweenGroups,
    totals,
  };
}
