import type { WordNode } from "just-bash";
import { ShellError } from "../steps/errors.ts";
import type { Shell } from "../steps/shell.ts";
import { substituteCommand, substituteProcess } from "../steps/substitutions.ts";
import { hiddenIn } from "../workarounds/hidden-text.ts";
import { asQuotedWord } from "../workarounds/respell.ts";
import { calculate } from "./arithmetic.ts";
import { expandBraces, unexpandedBraces } from "./braces.ts";
import { expandGlob } from "./glob.ts";
import { expandParameter } from "./parameters.ts";
import { Pattern } from "./pattern.ts";
import { DEFAULT_IFS, joinPieces, type Part, type Piece, patternOf, splitFields } from "./pieces.ts";

/*
 * just-bash expands a word to text, and then guesses what was quoted: it splits `"a b"*`, and globs `$x"*"`. Here each
 * piece keeps its quoting to the end.
 */

/** What the parser leaves unread inside `[...]` and `@(...)`. */
const INSIDE_GLOB = /('[^']*'|"(?:\\.|[^"\\])*"|\$\{[^}]*\}|\$\([^)]*\)|\$\w+)|(?:\\.|[^'"$\\])+|./gs;

/** The arguments that `words` stand for. */
export async function expandWords(shell: Shell, words: WordNode[]): Promise<string[]> {
  const { options, shoptOptions } = shell.state;
  const values: string[] = [];
  for (const { parts: given } of words) {
    const [only] = given;
    if (given.length === 1 && (only?.type === "SingleQuoted" || (only?.type === "Literal" && only.value))) {
      values.push(only.value);
      continue;
    }
    const hasBraces = given.some(({ type }) => type === "BraceExpansion");
    for (const parts of hasBraces ? expandBraces(given, (count) => shell.run.checkBraces(count)) : [given]) {
      const pieces = await expandParts(shell, parts);
      for (const { text, glob } of splitFields(pieces, shell.variables.get("IFS") ?? DEFAULT_IFS)) {
        const paths = glob === undefined || options.noglob ? undefined : await expandGlob(shell, glob);
        if (paths?.length === 0 && shoptOptions.failglob) throw new ShellError(`no match: ${text}`);
        for (const value of paths?.length || (paths && shoptOptions.nullglob) ? paths : [text]) values.push(value);
      }
    }
    shell.run.checkCount(values.length);
  }
  return values;
}

/** One text, as for an assignment: nothing is split, and no wildcard counts. */
export async function expandText(shell: Shell, parts: Part[], isAssigned = false): Promise<string> {
  const pieces = await expandParts(shell, parts, false, isAssigned);
  shell.run.checkLength(pieces.reduce((sum, { text }) => sum + text.length, 0));
  return joinPieces(pieces);
}

export async function expandPattern(
  shell: Shell,
  parts: Part[],
  { extended = false, mayFold = true } = {},
): Promise<Pattern> {
  const { extglob = false, nocasematch = false } = shell.state.shoptOptions;
  return new Pattern(patternOf(await expandParts(shell, parts)), {
    extended: extended || extglob,
    fold: mayFold && nocasematch,
    singleBytes: shell.hasSingleBytes,
  });
}

/** Expands `source` as if it stood in double quotes. */
export async function expandSource(shell: Shell, source: string): Promise<string> {
  const text = hiddenIn(source.trim())?.text ?? source;
  if (!/[$`"\\]/.test(text)) return text;
  return expandText(shell, await shell.run.parser.word(asQuotedWord(text, "dropped")));
}

export async function expandArithmetic(shell: Shell, source = ""): Promise<bigint> {
  return calculate(await expandSource(shell, source), shell.variables);
}

export async function expandParts(shell: Shell, parts: Part[], isQuoted = false, isAssigned = false): Promise<Piece[]> {
  const pieces: Piece[] = [];
  const [written, expanded] = isQuoted ? (["quoted", "quoted"] as const) : (["literal", "unquoted"] as const);
  const add = (more: Piece[]): void => {
    for (const piece of more) pieces.push(piece);
  };
  for (const part of parts) {
    switch (part.type) {
      case "Literal":
        if (part.value) pieces.push({ kind: written, text: part.value });
        break;
      case "SingleQuoted":
      case "Escaped":
        pieces.push({ kind: "quoted", text: part.value });
        break;
      case "DoubleQuoted":
        // An empty `"$@"` gives no piece, and so no field.
        add(part.parts.length > 0 ? await expandParts(shell, part.parts, true) : [{ kind: "quoted", text: "" }]);
        break;
      case "Glob":
        add(await expandParts(shell, await partsOfGlob(shell, part.pattern), isQuoted));
        break;
      case "BraceExpansion":
        add(await expandParts(shell, unexpandedBraces(part), isQuoted));
        break;
      case "TildeExpansion": {
        const counts =
          !isQuoted && (part === parts[0] || isAssigned || /^\w+=/.test((parts[0] as { value?: string }).value ?? ""));
        pieces.push({
          kind: "quoted",
          text: (counts && folderOfTilde(shell, part.user ?? "")) || `~${part.user ?? ""}`,
        });
        break;
      }
      case "ArithmeticExpansion":
        pieces.push({ kind: expanded, text: String(await expandArithmetic(shell, part.expression.originalText)) });
        break;
      case "CommandSubstitution":
        pieces.push({ kind: expanded, text: await substituteCommand(shell, part.body) });
        break;
      case "ProcessSubstitution":
        pieces.push({ kind: "quoted", text: await substituteProcess(shell, part.body, part.direction) });
        break;
      case "ParameterExpansion": {
        const hidden = hiddenIn(part.parameter);
        if (!hidden) add(await expandParameter(shell, part, isQuoted));
        else if (hidden.kind === "text") pieces.push({ kind: written, text: hidden.text });
        else if (hidden.kind === "script")
          pieces.push({
            kind: expanded,
            text: await substituteCommand(shell, await shell.run.parser.substitution(hidden.text)),
          });
        else add(await expandParts(shell, await shell.run.parser.word(hidden.text), isQuoted));
        if (hidden?.rest) pieces.push({ kind: written, text: hidden.rest });
      }
    }
  }
  return pieces;
}

function folderOfTilde({ variables }: Shell, user: string): string | undefined {
  if (/^-?\d+$/.test(user))
    return variables.entries("DIRSTACK").at(user[0] === "-" ? Number(user) - 1 : Number(user))?.[1];
  if (user === "" || user === "-") return variables.get(user ? "OLDPWD" : "HOME");
  return user === "root" ? "/root" : undefined;
}

export async function partsOfGlob(shell: Shell, pattern: string): Promise<Part[]> {
  if (!/['"$]/.test(pattern)) return [{ type: "Literal", value: pattern }];
  const parts: Part[] = [];
  for (const [value, source] of pattern.matchAll(INSIDE_GLOB)) {
    parts.push(...(source ? await shell.run.parser.word(source) : [{ type: "Literal" as const, value }]));
  }
  return parts;
}
