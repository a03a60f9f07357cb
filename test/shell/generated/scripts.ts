import { createHash } from "node:crypto";
import { type Choice, RULES } from "./grammar.ts";

/** A script, or a part of one, as the choices that it was made by. */
export interface Derivation {
  rule: string;
  choice: Choice;
  children: Derivation[];
}

const MAX_LENGTH = 900;
const MAX_DEPTH = 24;
const MAX_ATTEMPTS = 200_000;

/** Numbers in [0, 1), by xorshift. */
function randomNumbers(seed: number): () => number {
  let state = createHash("sha256").update(String(seed)).digest().readInt32LE() || 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

function derive(rule: string, random: () => number, depth = 0): Derivation {
  const choices = RULES.get(rule) as Choice[];
  let left = depth > MAX_DEPTH ? 0 : random() * choices.reduce((sum, { weight }) => sum + weight, 0);
  const choice = choices.find(({ weight }) => {
    left -= weight;
    return left < 0;
  }) as Choice;
  const names = choice.parts.filter((_, at) => at % 2 === 1);
  return { rule, choice, children: names.map((name) => derive(name, random, depth + 1)) };
}

const simplest = (rule: string): Derivation => derive(rule, () => 0);

export function textOf({ choice, children }: Derivation): string {
  return choice.parts.map((part, at) => (at % 2 === 0 ? part : textOf(children[at >> 1]))).join("");
}

function nodesOf(node: Derivation): Derivation[] {
  return [node, ...node.children.flatMap(nodesOf)];
}

/** The choices that are not their rule's first: what is left of these in a shrunk script is what its fault needs. */
export function traitsOf(script: Derivation): Set<number> {
  const chosen = nodesOf(script).filter(({ rule, choice }) => choice !== RULES.get(rule)?.[0]);
  return new Set(chosen.filter(({ rule }) => !["script", "block"].includes(rule)).map(({ choice }) => choice.id));
}

const uses = (script: Derivation, name: string): boolean => nodesOf(script).some(({ rule }) => rule === name);

/** Whether a writer gets SIGPIPE from a reader that leaves early is a race, which these two would show. */
function hasRace(script: Derivation): boolean {
  return /pipefail|PIPESTATUS/.test(textOf(script)) && uses(script, "early-reader");
}

/** bash 5.2 loses a semicolon that follows a here-document inside `$(...)`. */
function meetsFaultOfBash(script: Derivation): boolean {
  return nodesOf(script).some((node) => node.rule === "captured" && /<<-?['"\\]?[A-Z]/.test(textOf(node)));
}

/** The script of this seed. With `feature`, the name of a rule, it is one statement that uses that rule. */
export function generate(seed: number, feature?: string): Derivation {
  const random = randomNumbers(seed);
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const script = derive(feature ? "statement" : "script", random);
    if (
      (!feature || uses(script, feature)) &&
      textOf(script).length <= MAX_LENGTH &&
      !hasRace(script) &&
      !meetsFaultOfBash(script)
    )
      return script;
  }
  throw new Error(`no statement uses the rule ${feature}`);
}

/** Each script that has one part replaced, by the simplest of its rule or by a part of itself. Large steps come first. */
function* variants(node: Derivation): Generator<Derivation> {
  yield simplest(node.rule);
  yield* nodesOf(node).filter((inner) => inner !== node && inner.rule === node.rule);
  for (const [index, child] of node.children.entries())
    for (const variant of variants(child)) yield { ...node, children: node.children.with(index, variant) };
}

/** A small script of which `stillFails` holds. */
export async function shrink(script: Derivation, stillFails: (text: string) => Promise<boolean>): Promise<Derivation> {
  const tried = new Set([textOf(script)]);
  const alone = nodesOf(script).filter(({ rule }) => ["statement", "command", "pipeline"].includes(rule));
  alone.sort((a, b) => textOf(a).length - textOf(b).length);

  async function firstFailing(candidates: Iterable<Derivation>): Promise<Derivation | undefined> {
    for (const candidate of candidates) {
      const text = textOf(candidate);
      if (tried.has(text)) continue;
      tried.add(text);
      if (await stillFails(text)) return candidate;
    }
    return undefined;
  }

  let smallest = (await firstFailing(alone)) ?? script;
  for (;;) {
    const smaller = await firstFailing(variants(smallest));
    if (!smaller) return smallest;
    smallest = smaller;
  }
}
