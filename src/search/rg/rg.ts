import { Matcher } from "../regex/matcher.ts";
import { parsePatterns } from "../regex/parser.ts";
import { bounded, type Pattern, partsOf } from "../regex/pattern.ts";
import { type Search, SearchError, toRaw } from "../search.ts";
import { FileSearches } from "../search-files.ts";
import { type FoundFile, Walk } from "../walk.ts";
import { startsEncoded, unpacker } from "./decoder.ts";
import { fileTypes } from "./file-types.ts";
import { RgFilter } from "./filter.ts";
import { RgOptions, USAGE } from "./options.ts";
import { RgFile } from "./rg-file.ts";
import { summary } from "./stats.ts";
import { rgStyle } from "./style.ts";

/** Searches as ripgrep does when its output is no terminal. Resolves to the exit code. */
export async function rg(search: Search): Promise<number> {
  const options = new RgOptions(search.request.args);
  if (options.has("help", "type-list")) {
    const types = [...fileTypes(options)].map(([name, globs]) => `${name}: ${globs.join(", ")}\n`);
    search.stdout = options.has("help") ? USAGE : toRaw(types.sort().join(""));
    return 0;
  }
  search.silent = options.has("no-messages");
  const succeeded = await (options.has("files") ? listFiles(search, options) : searchFiles(search, options));
  if (succeeded && options.has("quiet")) return 0;
  return search.failed ? 2 : succeeded ? 0 : 1;
}

async function listFiles(search: Search, options: RgOptions): Promise<boolean> {
  const end = options.has("null") ? "\0" : "\n";
  await walk(search, options, options.operands, async (files) => {
    if (!options.has("quiet")) search.stdout += search.counted(toRaw(files.map(({ name }) => name + end).join("")));
  });
  return search.found > 0;
}

async function searchFiles(search: Search, options: RgOptions): Promise<boolean> {
  const started = Date.now();
  const pattern = await readPattern(search, options);
  const style = rgStyle(
    options,
    pattern,
    new Matcher(pattern, search.request.dialect ?? "rust", { multiline: options.has("multiline") }),
  );
  const operands = options.takesStdin(search.request.stdin) ? ["-"] : options.operands;
  const naming = options.last("with-filename", "no-filename");
  const isNamed = (file: FoundFile): boolean =>
    naming ? naming === "with-filename" : style.vimgrep || !file.isOperand || operands.length > 1;
  const searches = new FileSearches(search, {
    open: (file) => new RgFile(search, style, file, isNamed(file)),
    prefilter: style.needsEveryFile ? undefined : style.selection.matcher.prefilter,
    isEncoded: startsEncoded,
    unpacker: options.has("search-zip") ? unpacker : undefined,
    separator: style.betweenFiles,
    stopsAtSuccess: style.quiet && !style.totals,
  });
  await walk(search, options, operands, (files) => searches.run(files));
  if (search.found === 0 && operands.length === 0) {
    search.failed = true;
    if (!search.silent)
      search.say("No files were searched, which means ripgrep probably applied a filter you didn't expect.");
  }
  if (style.totals) search.stdout += summary(style.totals, style.report === "json", Date.now() - started);
  return searches.succeeded;
}

async function readPattern(search: Search, options: RgOptions): Promise<Pattern> {
  const texts: string[] = [];
  for (const { name, value } of options.all("regexp", "file")) {
    for (const text of name === "file" ? await search.readLines(value) : [value])
      texts.push(name === "file" ? text.replace(/\r$/, "") : text);
  }
  const fixed = options.has("fixed-strings");
  const casing = options.last("ignore-case", "case-sensitive", "smart-case");
  const hasCapital = texts.some((text) =>
    /\p{Lu}/u.test(fixed ? text : text.replace(/\\[pP]\{.*?\}|\\[pP]?.|\(\?P?<\w+>/g, "")),
  );
  const fold = casing === "ignore-case" || (casing === "smart-case" && !hasCapital);
  const dotAll = options.has("multiline") && options.has("multiline-dotall");
  const pattern = parsePatterns(
    texts,
    search.request.dialect ?? "rust",
    `m${fold ? "i" : ""}${dotAll ? "s" : ""}${fixed ? "F" : ""}`,
  );
  if (!options.has("multiline") && partsOf(pattern).some((part) => part.type === "character" && part.value === "\n")) {
    throw new SearchError('the literal "\\n" is not allowed in a regex; use --multiline (-U) to match across lines');
  }
  const bounds = options.last("line-regexp", "word-regexp");
  if (bounds === "line-regexp") return bounded(pattern, "line-start", "line-end");
  return bounds ? bounded(pattern, "no-word-before", "no-word-after") : pattern;
}

async function walk(
  search: Search,
  options: RgOptions,
  operands: string[],
  take: (files: FoundFile[]) => Promise<void>,
): Promise<void> {
  const filter = await RgFilter.of(search, options);
  const maxDepth = options.number("max-depth") ?? options.number("maxdepth") ?? Infinity;
  const walk = new Walk(
    search,
    { followsLinks: options.has("follow"), maxDepth, maxFileBytes: options.maxFileBytes, loopsFail: true },
    take,
  );
  for (const name of operands.length > 0 ? operands : ["."]) {
    if (name === "-" || name === "/dev/stdin") {
      walk.addOperand(name === "-" ? "<stdin>" : name);
      continue;
    }
    const found = await walk.locate(name);
    const prefix = operands.length > 0 ? name.replace(/\/?$/, "/") : "";
    if (found?.isFolder) await walk.addFolder(prefix, found.path, await filter.above(found.path));
    else if (found) walk.addOperand(name, found.path);
  }
  await walk.flush();
}
