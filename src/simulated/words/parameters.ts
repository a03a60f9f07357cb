import { attributesOf, declarationOf } from "../builtins/listing.ts";
import { unescaped } from "../commands/escapes.ts";
import { FatalError, ShellError } from "../steps/errors.ts";
import type { Shell } from "../steps/shell.ts";
import { NAME, type Reference } from "../steps/variables.ts";
import { TOGGLE_CASE } from "../workarounds/hidden-text.ts";
import { Refusal } from "../workarounds/notices.ts";
import { asSingleBytes, bytesToText, charactersIn, isAscii, rejoined, textToBytes } from "../workarounds/raw-bytes.ts";
import { asOneWord } from "../workarounds/respell.ts";
import { expandArithmetic, expandParts, expandPattern, expandSource, expandText } from "./expand.ts";
import type { Pattern } from "./pattern.ts";
import { joinPieces, type Part, type Piece } from "./pieces.ts";
import { singleQuoted } from "./quote.ts";

type Expansion = Extract<Part, { type: "ParameterExpansion" }>;
type Operation<Type = string> = Extract<NonNullable<Expansion["operation"]>, { type: Type }>;

const ELEMENT = /^([A-Za-z_]\w*)\[(.*)\]$/s;
const PARAMETER = /^(?:[A-Za-z_]\w*(?:\[.+\])?|\d+|[@*#?$!-])$/s;

/** The variable or element that `text`, such as `a[$i]`, names. */
export async function referenceOf(shell: Shell, text: string): Promise<Reference> {
  const [, name, subscript = ""] = (text.endsWith("]") && ELEMENT.exec(text)) || [];
  if (!name) return { name: text };
  const { variables, run } = shell;
  const isKey = variables.has("associativeArrays", variables.resolve(name).name);
  if (!isKey || !/['"\\]/.test(subscript)) return variables.element(name, await expandSource(shell, subscript));
  return variables.element(name, await expandText(shell, await run.parser.word(asOneWord(subscript))));
}

/** What a parameter holds: a scalar has at most one value. */
interface Subject extends Reference {
  values: string[];
  /** `@` or `*`, for a list. */
  spread: string | undefined;
}

async function subjectOf(shell: Shell, parameter: string, needsValues = true): Promise<Subject> {
  const { variables } = shell;
  if (parameter === "@" || parameter === "*") return { name: "@", values: variables.positional, spread: parameter };
  if (/\[[@*]\]$/.test(parameter)) {
    const name = parameter.slice(0, -3);
    return {
      name,
      values: needsValues ? variables.entries(name).map(([, value]) => value) : [],
      spread: parameter.at(-2),
    };
  }
  const { name, key } = await referenceOf(shell, parameter);
  const value = variables.get(name, key);
  return { name, key, values: value === undefined ? [] : [value], spread: undefined };
}

function piecesOf(shell: Shell, values: string[], spread: string | undefined, isQuoted: boolean): Piece[] {
  const kind = isQuoted ? "quoted" : "unquoted";
  if (!spread) return [{ kind, text: values[0] ?? "" }];
  const [separator = ""] = spread === "*" ? (shell.variables.get("IFS") ?? " ") : " ";
  if (spread === "*" && isQuoted) return [{ kind, text: values.join(separator) }];
  return values.flatMap((text, index): Piece[] =>
    index > 0
      ? [
          { kind: "break", text: separator },
          { kind, text },
        ]
      : [{ kind, text }],
  );
}

export async function expandParameter(
  shell: Shell,
  { parameter, operation }: Expansion,
  isQuoted: boolean,
): Promise<Piece[]> {
  const { variables } = shell;
  if (operation?.type === "BadSubstitution" || operation?.type === "LengthSliceError" || !(parameter || operation)) {
    throw new ShellError(`\${${operation?.type === "BadSubstitution" ? operation.text : parameter}}: bad substitution`);
  }
  if (operation?.type === "ArrayKeys" || operation?.type === "VarNamePrefix") {
    const names =
      operation.type === "ArrayKeys"
        ? variables.entries(operation.array).map(([key]) => key)
        : variables.names().filter((name) => name.startsWith(operation.prefix));
    return piecesOf(shell, names, operation.star ? "*" : "@", isQuoted);
  }
  if (operation?.type === "Indirection") {
    if (variables.has("namerefs", parameter))
      return piecesOf(shell, [shell.state.env.get(parameter) ?? ""], undefined, isQuoted);
    const [target] = parameter ? (await subjectOf(shell, parameter)).values : ["!"];
    if (target === undefined) throw new ShellError(`${parameter}: invalid indirect expansion`);
    if (!PARAMETER.test(target)) throw new ShellError(`${target}: invalid variable name`);
    return expandParameter(
      shell,
      { type: "ParameterExpansion", parameter: target, operation: operation.innerOp ?? null },
      isQuoted,
    );
  }

  const subject = await subjectOf(shell, parameter, operation?.type !== "Length");
  const { name, values, spread } = subject;
  if (operation && "checkEmpty" in operation) return withDefault(shell, parameter, subject, operation, isQuoted);
  if (values.length === 0 && !spread) variables.checkUnset(parameter);
  if (!operation) return piecesOf(shell, values, spread, isQuoted);
  if (operation.type === "Length") {
    const length = !spread
      ? charactersOf(shell, values[0] ?? "").length
      : name === "@"
        ? values.length
        : variables.count(name);
    return piecesOf(shell, [String(length)], undefined, isQuoted);
  }
  if (operation.type === "Substring") return piecesOf(shell, await slice(shell, subject, operation), spread, isQuoted);
  if (operation.type === "Transform" && operation.operator === "a" && !spread)
    return piecesOf(shell, [attributesOf(shell, name)], undefined, isQuoted);
  if (operation.type === "Transform" && operation.operator === "A") {
    const isPlain = !spread && !attributesOf(shell, name);
    const text = isPlain
      ? values.map((value) => `${name}=${singleQuoted(value)}`)
      : [declarationOf(shell, name, singleQuoted) ?? ""];
    return piecesOf(shell, text, undefined, isQuoted);
  }
  const edit = await editOf(shell, name, operation);
  const editBytes = (value: string): string => rejoined(edit(asSingleBytes(value)));
  return piecesOf(shell, values.map(shell.hasSingleBytes ? editBytes : edit), spread, isQuoted);
}

function charactersOf(shell: Shell, text: string): string | string[] {
  return isAscii(text) ? text : charactersIn(text, shell.hasSingleBytes);
}

async function withDefault(
  shell: Shell,
  parameter: string,
  { name, key, values, spread }: Subject,
  { type, word, checkEmpty }: Operation<"DefaultValue" | "AssignDefault" | "ErrorIfUnset" | "UseAlternative">,
  isQuoted: boolean,
): Promise<Piece[]> {
  const isMissing = values.length === 0 || (checkEmpty && values.length === 1 && values[0] === "");
  if (isMissing === (type === "UseAlternative")) return piecesOf(shell, values, spread, isQuoted);
  const pieces = await expandParts(shell, word?.parts ?? [], isQuoted);
  if (type === "ErrorIfUnset") {
    throw new FatalError(
      `${parameter}: ${joinPieces(pieces) || (checkEmpty ? "parameter null or not set" : "parameter not set")}`,
    );
  }
  if (type !== "AssignDefault") {
    if (isQuoted && pieces.length === 0) return [{ kind: "quoted", text: "" }];
    return pieces.map((piece) => (piece.kind === "literal" ? { ...piece, kind: "unquoted" } : piece));
  }
  if (!NAME.test(name)) throw new ShellError(`$${parameter}: cannot assign in this way`);
  shell.variables.set(name, joinPieces(pieces), key);
  return piecesOf(shell, [shell.variables.get(name, key) ?? ""], undefined, isQuoted);
}

async function slice(
  shell: Shell,
  { name, values, spread }: Subject,
  operation: Operation<"Substring">,
): Promise<string[]> {
  if (!spread && values.length === 0) return [];
  const { variables } = shell;
  const offset = Number(await expandArithmetic(shell, operation.offset.originalText));
  const length = operation.length ? Number(await expandArithmetic(shell, operation.length.originalText)) : Infinity;
  const tooShort = (): never => {
    throw new ShellError(`${operation.length?.originalText}: substring expression < 0`);
  };
  if (!spread) {
    const [text = ""] = values;
    const chars = charactersOf(shell, text);
    const start = offset < 0 ? chars.length + offset : offset;
    if (start < 0 || start > chars.length) return [""];
    const end = length < 0 ? chars.length + length : start + length;
    const part = end < start ? tooShort() : chars.slice(start, end);
    return [typeof part === "string" ? part : rejoined(part.join(""))];
  }
  const isIndexed = name !== "@" && !variables.has("associativeArrays", variables.resolve(name).name);
  const items = name === "@" ? [variables.get("0") ?? "", ...values] : values;
  const indexes = isIndexed ? variables.entries(name).map(([key]) => Number(key)) : [...items.keys()];
  const start = offset < 0 ? (indexes.at(-1) ?? -1) + 1 + offset : offset;
  const first = start < 0 ? -1 : indexes.findIndex((index) => index >= start);
  return first < 0 ? [] : length < 0 ? tooShort() : items.slice(first, first + length);
}

async function editOf(
  shell: Shell,
  name: string,
  operation: Operation<"PatternRemoval" | "PatternReplacement" | "CaseModification" | "Transform">,
): Promise<(value: string) => string> {
  if (operation.type === "Transform") {
    const edit = {
      Q: singleQuoted,
      E: (value: string) => bytesToText(unescaped(textToBytes(value), "quote")),
      U: (value: string) => changeCase(value, "upper", true),
      u: (value: string) => changeCase(value, "upper", false),
      L: (value: string) => changeCase(value, "lower", true),
      a: () => attributesOf(shell, name),
    }[operation.operator as string];
    if (!edit) throw new Refusal(`\${${name}@${operation.operator}}`);
    return edit;
  }
  const mayFold = operation.type === "PatternReplacement";
  // After its `#` or `%`, a tilde no longer starts the word.
  const anchor: Part[] = mayFold && operation.anchor ? [{ type: "Literal", value: "" }] : [];
  const parts = operation.pattern && [...anchor, ...operation.pattern.parts];
  const pattern = parts ? await expandPattern(shell, parts, { mayFold }) : undefined;
  if (operation.type === "CaseModification" && pattern?.plain === TOGGLE_CASE)
    return (value) => changeCase(value, "other", operation.all);
  if (operation.type === "CaseModification")
    return (value) => changeCase(value, operation.direction, operation.all, pattern);
  if (!pattern) return (value) => value;
  if (operation.type === "PatternRemoval") {
    return (value) => {
      const [start, end] = pattern[operation.side](value, operation.greedy) ?? [0, 0];
      return value.slice(0, start) + value.slice(end);
    };
  }
  const pieces = await expandParts(shell, operation.replacement?.parts ?? []);
  const fill = (text: string, match: string): string =>
    text.replace(/\\([\\&])|&/g, (_, plain?: string) => plain ?? match);
  const replacement = (match: string): string =>
    pieces
      .map(({ kind, text }) =>
        kind === "quoted" || !shell.state.shoptOptions.patsub_replacement ? text : fill(text, match),
      )
      .join("");
  return (value) => {
    const spans = operation.anchor
      ? [pattern[operation.anchor === "start" ? "prefix" : "suffix"](value, true) ?? []]
      : pattern.all(value);
    let result = "";
    let at = 0;
    for (const [start, end] of spans) {
      if (start === undefined || end === undefined) break;
      result += value.slice(at, start) + replacement(value.slice(start, end));
      shell.run.checkLength(result.length);
      at = end;
      if (!operation.all) break;
    }
    return result + value.slice(at);
  };
}

function changeCase(value: string, direction: "upper" | "lower" | "other", all: boolean, pattern?: Pattern): string {
  return value.replace(all ? /./gsu : /^./su, (char) => {
    const changed =
      direction === "upper" || (direction === "other" && char !== char.toUpperCase())
        ? char.toUpperCase()
        : char.replace("İ", "I").toLowerCase();
    return changed.length === char.length && (pattern?.matches(char) ?? true) ? changed : char;
  });
}
