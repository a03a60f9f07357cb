import { finishNow } from "../../pacer.ts";
import { RAW_BYTE } from "../../regex/characters.ts";
import { globMatcher } from "../../regex/glob.ts";
import { Matcher } from "../../regex/matcher.ts";
import { parsePatterns } from "../../regex/parser.ts";
import { bounded, type Dialect, PatternError, partsOf } from "../../regex/pattern.ts";
import { exitCodeOf, operandOf, type Printed } from "../command.ts";
import type { FileQuery, FoundFile } from "../glob.ts";
import { grep } from "../grep.ts";
import type { Search } from "../search.ts";
import { GrepFile, grepStyle } from "./grep-file.ts";
import { GrepOptions, USAGE } from "./options.ts";

export interface GrepSetting {
  args: string[];
  /** It runs in the C locale, and not in a UTF-8 one. */
  singleBytes?: boolean;
  /** The real path of the file that its output goes to. */
  outputPath?: string | undefined;
}

/** Searches as GNU grep does. */
export async function grepCommand(
  search: Search,
  { args, singleBytes = false, outputPath }: GrepSetting,
  dialect: Dialect,
): Promise<Printed> {
  const options = new GrepOptions(args, dialect);
  if (options.has("help")) return { stdout: USAGE, exitCode: 0 };
  if (options.has("version")) return { stdout: "grep (s3-bun-cached-fs), compatible with GNU grep 3\n", exitCode: 0 };
  search.silent = options.has("no-messages");
  let patterns = options.values("regexp").flatMap((value) => value.split("\n"));
  for (const name of options.values("file")) patterns = patterns.concat(await search.readLines(name));
  const style = grepStyle(options, compile(patterns, options, singleBytes), singleBytes);
  const { report, selection } = style;
  if (patterns.length === 0 && !selection.invert && report !== "files-without-match")
    return { stdout: "", exitCode: 1 };
  const naming = options.last("with-filename", "no-filename");
  const isNamed = (file: FoundFile): boolean =>
    naming ? naming === "with-filename" : !file.isOperand || options.operands.length > 1;
  const needsEveryFile = selection.invert || report === "count" || report === "files-without-match";
  const folders = new Set<string>();
  const query = await fileQuery(options, search, folders);
  if (report === "lines" && selection.maxCount > 1) query.outputPath = outputPath;
  const { files, succeeded } = await grep(search, query, {
    open: (file) => new GrepFile(search, style, file, isNamed(file)),
    prefilter: needsEveryFile ? undefined : selection.matcher.prefilter,
    stopsAtSuccess: report === "nothing",
  });
  // A folder that is read fails, and then counts as an empty file.
  for (let at = 0, index = 0; report !== "lines" && folders.size > 0 && index < query.operands.length; index++) {
    const name = query.operands[index]?.name as string;
    const folder = { name, isOperand: true } as FoundFile;
    const empty = folders.has(name) ? new GrepFile(search, style, folder, isNamed(folder)) : undefined;
    if (empty) finishNow(empty.push(Buffer.of(), true));
    if (empty) files.splice(at, 0, { name, output: empty.output });
    if (files[at]?.name === name) at++;
  }
  const stdout = files.map(({ output }) => output).join(report === "lines" ? style.groupSeparator : "");
  return { stdout, exitCode: exitCodeOf(search, succeeded, report === "nothing") };
}

function asRawBytes(text: string): string {
  return text.replace(/[^\p{ASCII}\p{Surrogate}]/gu, (character) =>
    String.fromCharCode(...Array.from(Buffer.from(character), (byte) => RAW_BYTE + byte)),
  );
}

/** A pattern that holds a raw byte is matched byte by byte in any locale, if that cannot change what the rest means. */
function compile(texts: string[], options: GrepOptions, isLocaleC: boolean): Matcher {
  const singleBytes = isLocaleC || texts.some((text) => !text.isWellFormed());
  const flags = (options.isOn("ignore-case", "no-ignore-case") ? "i" : "") + (singleBytes ? "B" : "");
  let pattern = parsePatterns(singleBytes ? texts.map(asRawBytes) : texts, options.dialect, flags);
  const foldsMore = flags.includes("i") && texts.some((text) => /[^\p{ASCII}\p{Surrogate}]/u.test(text));
  if (singleBytes && !isLocaleC && (foldsMore || partsOf(pattern).some(({ type }) => type === "class")))
    throw new PatternError(
      "a byte that is not UTF-8, in a pattern with a class or under -i, is not supported; set LC_ALL=C",
    );
  if (options.has("line-regexp")) pattern = bounded(pattern, "text-start", "text-end");
  else if (options.has("word-regexp")) pattern = bounded(pattern, "no-word-before", "no-word-after");
  return new Matcher(pattern, options.dialect, { terminator: options.has("null-data") ? 0 : 10, singleBytes });
}

/** Adds each operand that is a folder, and is to be read as a file, to `unread`. */
async function fileQuery(options: GrepOptions, search: Search, unread: Set<string>): Promise<FileQuery> {
  const { folders } = options;
  const admits = await nameFilter(options, search);
  const names = options.operands.length > 0 || folders === "recurse" ? options.operands : ["-"];
  return {
    // Of the slashes at a folder's end, one is printed.
    operands: names.map((name) => operandOf(name.replace(/\/+$/, "/"), options.value("label") ?? "(standard input)")),
    admitsOperand(name, isFolder) {
      const tails = name.split("/").map((_, index, segments) => segments.slice(index).join("/"));
      if (!admits(tails, isFolder)) return false;
      if (isFolder && folders === "read") {
        search.fail(name, "Is a directory");
        unread.add(name);
      }
      return !isFolder || folders === "recurse";
    },
    rules: () => ({ admits: (name, _, isFolder) => admits([name], isFolder) }),
    links: options.has("dereference-recursive") ? "all" : "none",
  };
}

/** The last rule that matches one of `names` decides. If none does, a file is searched unless the first is `--include`. */
async function nameFilter(
  options: GrepOptions,
  search: Search,
): Promise<(names: string[], isFolder: boolean) => boolean> {
  const rulesOf = async (...kinds: Parameters<GrepOptions["all"]>) => {
    const rules = [];
    for (const { name, value } of options.all(...kinds)) {
      const globs = name === "exclude-from" ? await search.readLines(value) : [value.replace(/(?<=.)\/+$/, "")];
      rules.push({ include: name === "include", matches: globMatcher(globs, "name") });
    }
    return rules;
  };
  const forFiles = await rulesOf("include", "exclude", "exclude-from");
  const forFolders = await rulesOf("exclude-dir");
  return (names, isFolder) => {
    const rules = isFolder ? forFolders : forFiles;
    if (rules.length === 0) return true;
    return rules.findLast(({ matches }) => names.some(matches))?.include ?? !rules[0]?.include;
  };
}
