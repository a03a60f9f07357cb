import { globMatcher } from "../../regex/glob.ts";
import { SearchError } from "../search.ts";
import type { RgOptions } from "./options.ts";

/** The commoner of ripgrep's types: names, then extensions, then other globs. */
const TYPES: [names: string, extensions: string, globs?: string][] = [
  ["bat", "bat"],
  ["c", "[chH] [chH].in cats"],
  ["clojure", "clj cljc cljs cljx"],
  ["cmake", "cmake", "CMakeLists.txt"],
  ["config ini", "cfg conf config ini"],
  ["cpp", "[ChH] [ChH].in [ch]pp [ch]pp.in [ch]xx [ch]xx.in cc cc.in hh hh.in inl"],
  ["cs csharp", "cs"],
  ["css", "css scss"],
  ["csv", "csv"],
  ["dart", "dart"],
  ["docker", "", "*Dockerfile*"],
  ["elixir", "eex ex exs heex leex livemd"],
  ["go", "go"],
  ["graphql", "graphql graphqls"],
  ["h", "h hh hpp"],
  ["haskell", "c2hs cpphs hs hsc lhs"],
  ["html", "ejs htm html"],
  ["java", "java jsp jspx properties"],
  ["js", "cjs js jsx mjs vue"],
  ["json", "json sarif", "composer.lock"],
  ["jsonl", "jsonl"],
  ["jupyter", "ipynb jpynb"],
  ["kotlin", "kt kts"],
  ["less", "less"],
  ["lock", "lock", "package-lock.json"],
  ["log", "log"],
  ["lua", "lua"],
  ["make", "mak mk", "Makefile.* {[Gg][Nn][Uu]m,[Mm]}akefile {[Gg][Nn][Uu]m,[Mm]}akefile.{am,in}"],
  ["markdown md", "markdown md mdown mdwn mdx mkd mkdn"],
  ["perl", "PL perl pl plh plx pm t"],
  ["php", "php php[34578] pht phtml"],
  ["proto protobuf", "proto"],
  ["ps", "cdxml ps1 ps1xml psd1 psm1"],
  ["py python", "py pyi"],
  ["r", "[Rr] [Rr]md [Rr]nw"],
  ["rb ruby", "gemspec rake rb rbw", ".irbrc Gemfile Rakefile config.ru"],
  ["rst", "rst"],
  ["rust", "rs"],
  ["sass", "sass scss"],
  ["scala", "sbt scala"],
  [
    "sh",
    "bash bashrc csh cshrc env ksh kshrc sh tcsh zsh",
    ".login .logout .tcshrc bashrc .profile profile {.bash_,bash_,.z,z}{login,logout,profile} {.z,z}sh{env,rc}",
  ],
  ["sql", "psql sql"],
  ["svelte", "svelte svelte.ts"],
  ["svg", "svg"],
  ["swift", "swift"],
  ["tex", "bib cls dtx ins ltx sty tex"],
  ["tf", "terraform.lock.hcl terraformrc tf tf.json tfrc tfvars tfvars.json", "terraform.rc"],
  ["toml", "toml", "Cargo.lock"],
  ["ts typescript", "cts mts ts tsx"],
  ["txt", "txt"],
  ["vue", "vue"],
  ["xml", "dtd rng sch xhtml xjb xml xml.dist xsd xsl xslt"],
  ["yaml", "yaml yml"],
  ["zig", "zig"],
];

const words = (text = ""): string[] => text.split(" ").filter(Boolean);

/** The globs of each type, with the command line's changes. */
export function fileTypes(options: RgOptions): Map<string, string[]> {
  const types = new Map<string, string[]>();
  for (const [names, extensions, globs] of TYPES) {
    for (const name of words(names))
      types.set(name, [...words(extensions).map((extension) => `*.${extension}`), ...words(globs)]);
  }
  for (const { name: option, value } of options.all("type-add", "type-clear")) {
    const [, name, included, glob = ""] = /^([\p{L}\p{N}]+):(?:include:(.+)|(.+))$/u.exec(value) ?? [];
    if (option === "type-clear") types.delete(value);
    else if (!name) throw new SearchError("invalid definition (format is type:glob, e.g., html:*.html)");
    else
      types.set(name, [
        ...(types.get(name) ?? []),
        ...(included?.split(",").flatMap((other) => globsOf(types, other)) ?? [glob]),
      ]);
  }
  return types;
}

/** Whether `-t` takes a file's name or `-T` leaves it out. Undefined if neither says anything about it. */
export function typeFilter(options: RgOptions): ((name: Uint8Array) => boolean | undefined) | undefined {
  if (!options.has("type", "type-not")) return undefined;
  const types = fileTypes(options);
  const rules = options
    .all("type", "type-not")
    .map(({ name, value }) => ({ takes: name === "type", matches: globMatcher(globsOf(types, value), "path") }));
  const otherwise = options.has("type") ? false : undefined;
  return (name) => rules.findLast(({ matches }) => matches(name))?.takes ?? otherwise;
}

function globsOf(types: Map<string, string[]>, name: string): string[] {
  const globs = name === "all" ? [...types.values()].flat() : types.get(name);
  if (!globs) throw new SearchError(`unrecognized file type: ${name}`);
  return globs;
}
