import type { WordNode } from "just-bash";
import { rejoined } from "../workarounds/raw-bytes.ts";
import { escapePattern } from "./pattern.ts";

export type Part = WordNode["parts"][number];

/**
 * A part of a word, expanded. Wildcards count in `literal` and `unquoted` text, and only the second is split. A `break`
 * parts the items of `$@`; its text joins them where there are no fields.
 */
export interface Piece {
  kind: "literal" | "unquoted" | "quoted" | "break";
  text: string;
}

export interface Field {
  text: string;
  /** The same with its quoted characters escaped, if it may hold a wildcard. */
  glob: string | undefined;
}

export const DEFAULT_IFS = " \t\n";

export function joinPieces(pieces: Piece[]): string {
  return pieces.length === 1 ? (pieces[0] as Piece).text : rejoined(pieces.map(({ text }) => text).join(""));
}

export function patternOf(pieces: Piece[]): string {
  return pieces.map(({ kind, text }) => (kind === "quoted" ? escapePattern(text) : text)).join("");
}

/** A quoted character stands for itself, and inside brackets needs no backslash for that. */
export function regexOf(pieces: Piece[]): string {
  return pieces.reduce((source, { kind, text }) => {
    const inBrackets = source.replace(/\\.|\[\^?\]?(?:\[:\w+:\]|[^\]])*\]/gs, "").includes("[");
    return source + (kind === "quoted" && !inBrackets ? text.replace(/[\\.*+?^$|(){}[]/g, "\\$&") : text);
  }, "");
}

/** One delimiter: blanks of `ifs` around at most one other character of it, which is the first group. */
export function delimiterOf(ifs: string): RegExp {
  const members = (chars: string): string => `[${chars.replace(/[\\\]^[-]/g, "\\$&")}]`;
  const [blank, other] = [members(ifs.replace(/[^ \t\n]/g, "")), members(ifs.replace(/[ \t\n]/g, ""))];
  return new RegExp(`(?=${members(ifs)})${blank}*(?:(${other})${blank}*)?`, "gu");
}

const DEFAULT_DELIMITER = delimiterOf(DEFAULT_IFS);

export function splitFields(pieces: Piece[], ifs: string): Field[] {
  if (pieces.length > 0 && pieces.every(({ kind }) => kind === "quoted"))
    return [{ text: joinPieces(pieces), glob: undefined }];
  const fields: Field[] = [];
  let field: Piece[] = [];
  /** The last field was ended by blanks, which a following delimiter belongs with. */
  let followsBlank = false;
  const finish = (): void => {
    const isGlob = field.some(({ kind, text }) => kind !== "quoted" && /[*?[(]/.test(text));
    fields.push({ text: joinPieces(field), glob: isGlob ? patternOf(field) : undefined });
    field = [];
  };
  for (const piece of pieces) {
    if (piece.kind === "break") {
      if (field.length > 0) finish();
      followsBlank = false;
      continue;
    }
    let at = 0;
    const delimiters =
      piece.kind === "unquoted" ? piece.text.matchAll(ifs === DEFAULT_IFS ? DEFAULT_DELIMITER : delimiterOf(ifs)) : [];
    for (const { 0: delimiter, 1: other, index } of delimiters) {
      if (index > at) field.push({ kind: "unquoted", text: piece.text.slice(at, index) });
      at = index + delimiter.length;
      const endsField: boolean = field.length > 0 || (other !== undefined && !followsBlank);
      if (endsField) finish();
      followsBlank = other === undefined && (endsField || followsBlank);
    }
    if (piece.kind === "quoted" || at < piece.text.length)
      field.push(at > 0 ? { ...piece, text: piece.text.slice(at) } : piece);
  }
  if (field.length > 0) finish();
  return fields;
}
