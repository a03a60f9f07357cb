import { Matcher } from "../../regex/matcher.ts";
import { parsePatterns } from "../../regex/parser.ts";
import { bounded, hasLineFeed, type Pattern } from "../../regex/pattern.ts";
import { exitCodeOf, operandOf, type Printed } from "../command.ts";
import { type FileQuery, type FoundFile, glob } from "../glob.ts";
import { grep } from "../grep.ts";
import { type Search, SearchError, toRaw } from "../search.ts";
import { startsEncoded, unpacker } from "./decoder.ts";
import { fileTypes } from "./file-types.ts";
import { RgFilter } from "./filter.ts";
import { RgOptions, USAGE } from "./options.ts";
import { RgFile } from "./rg-file.ts";
import { summary } from "./stats.ts";
import { rgStyle } from "./style.ts";

/** Searches as ripgrep does when its output is no terminal. */
export async function rgCommand(search: Search, args: string[], hasStdin: boolean): Promise<Printed> {
  const options = new RgOptions(args);
  if (options.has("help", "type-list")) {
    const types = [...fileTypes(options)].map(([name, globs]) => `${name}: ${globs.join(", ")}\n`);
    return { stdout: options.has("help") ? USAGE : toRaw(types.sort().join("")), exitCode: 0 };
  }
  search.silent = options.has("no-messages");
  if (options.has("files")) return listFiles(search, options);
  return searchFiles(search, options, options.takesStdin(hasStdin) ? ["-"] : options.operands);
}

async function listFiles(search: Search, options: RgOptions): Promise<Printed> {
  const end = options.has("null") ? "\0" : "\n";
  const names = await glob(search, await fileQuery(search, options, options.operands));
  const stdout = options.has("quiet") ? "" : search.counted(toRaw(names.map((name) => name + end).join("")));
  return { stdout, exitCode: exitCodeOf(search, names.length > 0, options.has("quiet")) };
}

async function searchFiles(search: Search, options: RgOptions, operands: string[]): Promise<Printed> {
  const started = Date.now();
  const pattern = await readPattern(search, options);
  const style = rgStyle(options, pattern, new Matcher(pattern, "rust", { multiline: options.has("multiline") }));
  const naming = options.last("with-filename", "no-filename");
  const isNamed = (file: FoundFile): boolean =>
    naming ? naming === "with-filename" : style.vimgrep || !file.isOperand || operands.length > 1;
  const { files, succeeded } = await grep(search, await fileQuery(search, options, operands), {
    open: (file) => new RgFile(search, style, file, isNamed(file)),
    prefilter: style.needsEveryFile ? undefined : style.selection.matcher.prefilter,
    isEncoded: startsEncoded,
    unpacker: options.has("search-zip") ? unpacker : undefined,
    stopsAtSuccess: style.quiet && !style.totals,
  });
  if (search.found === 0 && operands.length === 0) {
    search.failed = true;
    if (!search.silent)
      search.say("No files were searched, which means ripgrep probably applied a filter you didn't expect.");
  }
  const totals = style.totals ? summary(style.totals, style.report === "json", Date.now() - started) : "";
  const stdout = files.map(({ output }) => output).join(style.betweenFiles) + totals;
  return { stdout, exitCode: exitCodeOf(search, succeeded, options.has("quiet")) };
}

async function readPattern(search: Search, options: RgOptions): Promise<Pattern> {
  const texts: string[] = [];
  for (const { name, value } of options.all("regexp", "file")) {
    for (const text of name === "file" ? await search.readLines(value) : [value])
      texts.push(name === "file" ? text.replace(/\r$/, "") : text);
  }
  if (texts.some((text) => !text.isWellFormed())) throw new SearchError("found invalid UTF-8 in pattern");
  const fixed = options.has("fixed-strings");
  const casing = options.last("ignore-case", "case-sensitive", "smart-case");
  const hasCapital = texts.some((text) =>
    /\p{Lu}/u.test(fixed ? text : text.replace(/\\[pP]\{.*?\}|\\[pP]?.|\(\?P?<\w+>/g, "")),
  );
  const fold = casing === "ignore-case" || (casing === "smart-case" && !hasCapital);
  const dotAll = options.has("multiline") && options.has("multiline-dotall");
  const pattern = parsePatterns(texts, "rust", `m${fold ? "i" : ""}${dotAll ? "s" : ""}${fixed ? "F" : ""}`);
  if (!options.has("multiline") && hasLineFeed(pattern)) {
    throw new SearchError('the literal "\\n" is not allowed in a regex; use --multiline (-U) to match across lines');
  }
  const bounds = options.last("line-regexp", "word-regexp");
  if (bounds === "line-regexp") return bounded(pattern, "line-start", "line-end");
  return bounds ? bounded(pattern, "no-word-before", "no-word-after") : pattern;
}

async function fileQuery(search: Search, options: RgOptions, operands: string[]): Promise<FileQuery> {
  const filter = await RgFilter.of(search, options);
  return {
    operands: operands.map((name) => operandOf(name, "<stdin>")),
    rules: (folder) => filter.above(folder),
    links: options.has("follow") ? "all" : "none",
    maxDepth: options.number("max-depth") ?? options.number("maxdepth"),
    maxFileBytes: options.maxFileBytes,
    loopsFail: true,
  };
}
