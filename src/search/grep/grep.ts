import { globMatcher } from "../glob.ts";
import { Matcher } from "../regex/matcher.ts";
import { parsePatterns } from "../regex/parser.ts";
import { bounded, type Dialect } from "../regex/pattern.ts";
import type { Search } from "../search.ts";
import { FileSearches } from "../search-files.ts";
import { Walk, type WalkRules } from "../walk.ts";
import { GrepFile, grepStyle } from "./grep-file.ts";
import { GrepOptions, USAGE } from "./options.ts";

/** Searches as GNU grep does in a UTF-8 locale. Resolves to the exit code. */
export async function grep(search: Search, dialect: Dialect): Promise<number> {
  const options = new GrepOptions(search.request.args, dialect);
  if (options.has("help", "version")) {
    search.stdout = options.has("help") ? USAGE : "grep (s3-bun-cached-fs), compatible with GNU grep 3\n";
    return 0;
  }
  search.silent = options.has("no-messages");
  const style = grepStyle(options, await compile(options, search));
  const { report, selection } = style;
  const naming = options.last("with-filename", "no-filename");
  const searches = new FileSearches(search, {
    open: (file) =>
      new GrepFile(
        search,
        style,
        file,
        naming ? naming === "with-filename" : !file.isOperand || options.operands.length > 1,
      ),
    prefilter:
      selection.invert || report === "count" || report === "files-without-match"
        ? undefined
        : selection.matcher.prefilter,
    separator: report === "lines" ? style.groupSeparator : "",
    stopsAtSuccess: report === "nothing",
  });
  const walkOptions = {
    followsLinks: options.has("dereference-recursive"),
    maxDepth: Infinity,
    maxFileBytes: Infinity,
    loopsFail: false,
  };
  const walk = new Walk(search, walkOptions, (files) => searches.run(files));
  await addOperands(options, search, walk);
  await walk.flush();
  if (searches.succeeded && report === "nothing") return 0;
  return search.failed ? 2 : searches.succeeded ? 0 : 1;
}

async function compile(options: GrepOptions, search: Search): Promise<Matcher> {
  let texts = options.values("regexp").flatMap((value) => value.split("\n"));
  for (const name of options.values("file")) texts = texts.concat(await search.readLines(name));
  let pattern = parsePatterns(texts, options.dialect, options.isOn("ignore-case", "no-ignore-case") ? "i" : "");
  if (options.has("line-regexp")) pattern = bounded(pattern, "text-start", "text-end");
  else if (options.has("word-regexp")) pattern = bounded(pattern, "no-word-before", "no-word-after");
  return new Matcher(pattern, options.dialect, { terminator: options.has("null-data") ? 0 : 10 });
}

async function addOperands(options: GrepOptions, search: Search, walk: Walk): Promise<void> {
  const { operands, folders } = options;
  const admits = await nameFilter(options, search);
  const rules: WalkRules = { admits: (name, _, isFolder) => admits([name], isFolder), inside: () => rules };
  if (operands.length === 0 && folders === "recurse") {
    const here = await walk.locate(".");
    return here && walk.addFolder("", here.path, rules);
  }
  for (const name of operands.length > 0 ? operands : ["-"]) {
    if (name === "-" || name === "/dev/stdin") {
      walk.addOperand(name === "-" ? (options.value("label") ?? "(standard input)") : name);
      continue;
    }
    const found = await walk.locate(name);
    const tails = name.split("/").map((_, index, segments) => segments.slice(index).join("/"));
    if (!found || !admits(tails, found.isFolder)) continue;
    if (!found.isFolder) walk.addOperand(name, found.path);
    else if (folders === "recurse") await walk.addFolder(name.replace(/\/*$/, "/"), found.path, rules);
    else if (folders === "read") search.fail(name, "Is a directory");
  }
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
    const encoded = names.map((name) => Buffer.from(name));
    return rules.findLast(({ matches }) => encoded.some(matches))?.include ?? !rules[0]?.include;
  };
}
