import { Dfa } from "./dfa.ts";
import { Nfa } from "./nfa.ts";
import { parsePatterns } from "./parser.ts";

const TOKEN = /\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|(?<=^|[/{,])\*\*(?:\/|$|(?=[,}]))|\\?./gsu;

/**
 * `name` is `fnmatch` as grep calls it: no braces, no `**`, and a slash is like any character. `path` is the syntax of
 * ignore files, with braces.
 */
export type GlobSyntax = "name" | "path";

export type GlobMatcher = (name: string | Uint8Array) => boolean;

/** Tests for any of `globs`. Unlike a glob library's `RegExp`, it takes linear time whatever they are. */
export function globMatcher(globs: string[], syntax: GlobSyntax, fold = false): GlobMatcher {
  const expressions = globs.map((glob) => `^${expressionOf(glob, syntax)}$`);
  const dfa = new Dfa(new Nfa(parsePatterns(expressions, "extended", fold ? "i" : ""), "extended"));
  return (name) => dfa.test(typeof name === "string" ? Buffer.from(name) : name);
}

function expressionOf(glob: string, syntax: GlobSyntax): string {
  const any = syntax === "name" ? "." : "[^/]";
  let braces = 0;
  return glob.replace(TOKEN, (token) => {
    if (token === "*") return `${any}*`;
    if (token === "?") return any;
    if (token === "**") return ".*";
    if (token === "**/") return syntax === "name" ? ".*/" : "(.*/)?";
    if (syntax === "path" && token === "{" && ++braces) return "(";
    if (token === "," && braces > 0) return "|";
    if (token === "}" && braces > 0 && braces--) return ")";
    if (/^\[.+\]$/s.test(token)) return classOf(token);
    if (syntax === "path" && token === "[") return token;
    return token.replace(/^\\(?=.)/s, "").replace(/[.*+?^$|(){}[\\]/, "\\$&");
  });
}

/** A glob's class may escape a character. POSIX's cannot, and knows `]`, `^` and `-` for plain by their places. */
function classOf(token: string): string {
  const negation = /^\[[!^]/.test(token) ? "^" : "";
  const plain = new Set<string>();
  const members = token.slice(1 + negation.length, -1).replace(/^\]|-$|\\(.)/gsu, (match, escaped: string = match) => {
    if (!"]^-".includes(escaped)) return escaped;
    plain.add(escaped);
    return "";
  });
  const [first, ...last] = [..."]^-"].map((char) => (plain.has(char) ? char : ""));
  if (!negation && !first && !members && plain.has("^")) return plain.has("-") ? "[-^]" : "\\^";
  return `[${negation}${first}${members}${last.join("")}]`;
}

/** A path's glob, and the same with its brackets as plain text, since names such as `app/[id]` and `{{name}}` hold some. */
export function withPlainBrackets(glob: string): string[] {
  const plain = (part: string): string => (part[0] === "\\" ? part : part.replace(/[[\]{}]/g, "\\$&"));
  return [glob, glob.replace(/\\.|\[[^\]]*\]|\{+[^{},]*\}+/g, plain)];
}
