import type { WordNode } from "just-bash";
import { expandText, expandWords, partsOfGlob } from "../words/expand.ts";
import type { Part } from "../words/pieces.ts";
import { LIST_CARRIER } from "../workarounds/hidden-text.ts";
import { ShellError } from "./errors.ts";
import type { Shell } from "./shell.ts";

export interface ListItem {
  subscript?: string;
  value: string;
  appends?: boolean;
}

/** An argument of `declare` or its like that has the form of an assignment. */
export interface Declared {
  /** A name, or an element. */
  target: string;
  appends: boolean;
  value: string | ListItem[] | undefined;
}

const withoutBlanks = (parts: Part[]): Part[] => parts.filter((part) => part.type !== "Literal" || part.value !== "");

/** Cuts a word at the first unquoted match of `separator`, whose first group is the `+` of `+=`. */
async function cut(shell: Shell, given: Part[], separator: RegExp): Promise<[Part[], boolean, Part[]] | undefined> {
  const parts: Part[] = [];
  for (const part of given) {
    for (const next of part.type === "Glob" ? await partsOfGlob(shell, part.pattern) : [part]) {
      const last = parts.at(-1);
      if (next.type === "Literal" && last?.type === "Literal")
        parts[parts.length - 1] = { ...last, value: last.value + next.value };
      else parts.push(next);
    }
  }
  for (const [index, part] of parts.entries()) {
    const found = part.type === "Literal" ? separator.exec(part.value) : null;
    if (!found) continue;
    const literal = (start: number, end?: number): Part => ({ type: "Literal", value: found.input.slice(start, end) });
    const after = [literal(found.index + found[0].length), ...parts.slice(index + 1)];
    return [[...parts.slice(0, index), literal(0, found.index)], found[1] === "+", withoutBlanks(after)];
  }
  return undefined;
}

/** The items of `(a b [key]=c)`. */
export async function expandList(shell: Shell, words: WordNode[]): Promise<ListItem[]> {
  const items: ListItem[] = [];
  for (const word of words) {
    const parts = withoutBlanks(word.parts);
    const isKeyed = parts[0]?.type === "Glob" && parts[0].pattern.startsWith("[");
    const [key, appends, value] = (isKeyed && (await cut(shell, parts, /\](\+?)=/))) || [];
    if (!key || !value) for (const value of await expandWords(shell, [word])) items.push({ value });
    else {
      const subscript = (await expandText(shell, key)).slice(1).replaceAll("\\ ", " ");
      items.push({ subscript, appends: appends ?? false, value: await expandText(shell, value, true) });
    }
    shell.run.checkCount(items.length);
  }
  return items;
}

export function assignList({ variables }: Shell, given: string, items: ListItem[], appends: boolean): void {
  const { name } = variables.resolve(given);
  variables.checkWritable(name);
  if (appends) variables.toArray(name);
  else variables.clearArray(name);
  const isAssociative = variables.has("associativeArrays", name);
  if (isAssociative && items[0]?.subscript === undefined) {
    for (let at = 0; at < items.length; at += 2) variables.set(name, items[at + 1]?.value ?? "", items[at]?.value);
    return;
  }
  let next = isAssociative ? 0 : variables.nextIndex(name);
  for (const { subscript, value, appends } of items) {
    if (isAssociative && subscript === undefined)
      throw new ShellError(`${name}: ${value}: must use subscript when assigning associative array`);
    const key = subscript === undefined ? String(next) : variables.element(name, subscript).key;
    variables.set(name, value, key, appends);
    next = Number(key) + 1;
  }
}

/** Expands `word` as an assignment, if it has that form: its value is not split. */
export async function expandDeclared(shell: Shell, word: WordNode): Promise<Declared | undefined> {
  const parts = withoutBlanks(word.parts);
  const [first, second] = parts;
  if (first?.type !== "Literal") return undefined;
  const isElement = /^[A-Za-z_]\w*$/.test(first.value) && second?.type === "Glob";
  if (!isElement && !/^[A-Za-z_]\w*\+?=/.test(first.value)) return undefined;
  const [name, appends = false, value] = (await cut(shell, parts, isElement ? /(?<=\])(\+?)=/ : /(\+?)=/)) ?? [];
  if (!name || !value) return undefined;
  const target = await expandText(shell, name);
  const carrier =
    value[0]?.type === "CommandSubstitution" ? value[0].body.statements[0]?.pipelines[0]?.commands[0] : undefined;
  const [list] = carrier?.type === "SimpleCommand" ? carrier.assignments : [];
  if (list?.name === LIST_CARRIER) return { target, appends, value: await expandList(shell, list.array ?? []) };
  return { target, appends, value: await expandText(shell, value, true) };
}
