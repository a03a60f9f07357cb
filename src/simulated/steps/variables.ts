import { calculate } from "../words/arithmetic.ts";
import { ALIAS_PREFIX, type Attribute, type ShellArray, type State } from "../workarounds/internals.ts";
import { mayHaveStandIns, rejoined, textToBytes } from "../workarounds/raw-bytes.ts";
import { FatalError, ShellError } from "./errors.ts";
import type { Shell } from "./shell.ts";
import { SPECIAL, SPECIAL_ARRAYS } from "./special-variables.ts";

export const NAME = /^[A-Za-z_]\w*$/;

const ATTRIBUTES: Attribute[] = [
  "exportedVars",
  "readonlyVars",
  "integerVars",
  "lowercaseVars",
  "uppercaseVars",
  "namerefs",
  "associativeArrays",
  "declaredVars",
];

/** A variable, or one element of it. */
export interface Reference {
  name: string;
  key?: string | undefined;
}

interface Table extends ShellArray {
  /** Of an indexed array whose elements are in order. Undefined if they are not. */
  highest?: number | undefined;
  /** How many other shells see it. They copy it before they change it. */
  sharers?: number;
}

interface Saved {
  value: string | undefined;
  array: Table | undefined;
  attributes: Attribute[];
}

/** The variables that a function's `local`, or a command's prefix, has hidden. */
export type Scope = Map<string, Saved>;

/** Bash lists an associative array by the buckets of its table, which are chosen by FNV-1, and the newest of each first. */
function inHashOrder(entries: [string, string][]): [string, string][] {
  let buckets = 1024;
  while (entries.length > 2 * buckets) buckets *= 4;
  const bucketOf = (key: string): number =>
    Array.from(textToBytes(key)).reduce(
      (hash, byte) => Math.imul(hash, 16777619) ^ ((byte.charCodeAt(0) << 24) >> 24),
      2166136261,
    ) &
    (buckets - 1);
  const placed = entries.reverse().map((entry) => ({ entry, bucket: bucketOf(entry[0]) }));
  return placed.sort((a, b) => a.bucket - b.bucket).map(({ entry }) => entry);
}

/** Reads and writes the variables in just-bash's state, by bash's rules for attributes, references and scopes. */
export class Variables {
  /** One for each function that is running, the innermost last. */
  readonly scopes: Scope[];
  /** `$1` and those after it. Never changed in place. */
  parameters: Readonly<{ list: string[]; shifted: number }>;
  /** Set by assigning to `RANDOM`. */
  random: { seed: number; last: number } | undefined;
  readonly #shell: Shell;
  readonly #state: State;

  constructor(shell: Shell, parent?: Variables) {
    this.#shell = shell;
    this.#state = shell.state;
    // A child never returns from its parent's functions, so it only needs to know which names are local.
    this.scopes = parent?.scopes.map((scope) => new Map(scope)) ?? [];
    this.parameters = parent?.parameters ?? { list: [], shifted: 0 };
    if (parent) this.#share(1);
  }

  /** When the shell ends. */
  release(): void {
    this.#share(-1);
  }

  has(attribute: Attribute, name: string): boolean {
    return this.#state[attribute]?.has(name) ?? false;
  }

  mark(attribute: Attribute, name: string, isSet = true): void {
    if (isSet) this.#state[attribute] = (this.#state[attribute] ?? new Set()).add(name);
    else this.#state[attribute]?.delete(name);
  }

  isArray(name: string): boolean {
    return this.#state.arrays.has(name) || SPECIAL_ARRAYS.has(name);
  }

  /** What `name` stands for, if it is a reference. */
  resolve(name: string, key?: string): Reference {
    let target = name;
    for (let hops = 0; this.has("namerefs", target) && this.#state.env.get(target); hops++) {
      if (hops > 8) throw new ShellError(`warning: ${name}: circular name reference`);
      target = this.#state.env.get(target) as string;
    }
    const [, array, subscript = ""] = (target !== name && /^(\w+)\[(.*)\]$/s.exec(target)) || [];
    return array ? this.element(array, subscript) : { name: target, key };
  }

  /** `subscript` has been expanded. For an indexed array it is arithmetic, and may count from the end. */
  element(given: string, subscript: string): Reference {
    const { name } = this.resolve(given);
    if (this.has("associativeArrays", name)) return { name, key: subscript };
    const index = calculate(subscript, this);
    return { name, key: String(index < 0n ? index + BigInt(this.nextIndex(name)) : index) };
  }

  get(given: string, givenKey?: string): string | undefined {
    const { name, key } = this.resolve(given, givenKey);
    const array = this.#state.arrays.get(name);
    if (array) return array.elements.get(key ?? "0");
    const special = SPECIAL_ARRAYS.get(name);
    if (special) return special(this.#shell)?.[Number(key ?? 0)]?.toString();
    if (key !== undefined && key !== "0") return undefined;
    if (/^[1-9]/.test(name)) return this.parameters.list[this.parameters.shifted + Number(name) - 1];
    return SPECIAL.get(name)?.(this.#shell)?.toString() ?? this.#state.env.get(name);
  }

  entries(given: string): [key: string, value: string][] {
    const { name } = this.resolve(given);
    const array = this.#state.arrays.get(name);
    if (array)
      return array.kind === "associative" ? inHashOrder([...array.elements]) : [...this.#ordered(array).elements];
    const values = SPECIAL_ARRAYS.get(name)?.(this.#shell) ?? [this.get(name) ?? []].flat();
    return values.map((value, index) => [String(index), String(value)]);
  }

  count(name: string): number {
    return this.#state.arrays.get(this.resolve(name).name)?.elements.size ?? this.entries(name).length;
  }

  nextIndex(name: string): number {
    const array = this.#state.arrays.get(name);
    return array ? (this.#ordered(array).highest ?? -1) + 1 : this.entries(name).length;
  }

  /** Under `set -u`, using a variable that is not set ends the shell. */
  checkUnset(name: string): void {
    if (this.#state.options.nounset) throw new FatalError(`${/^[\d!]/.test(name) ? "$" : ""}${name}: unbound variable`);
  }

  set(given: string, text: string, givenKey?: string, appends = false): void {
    const { name, key } = this.resolve(given, givenKey);
    this.checkWritable(name);
    const old = appends ? (this.get(name, key) ?? "") : "";
    let value = old + text;
    if (old && mayHaveStandIns(text)) value = rejoined(value);
    if (this.has("integerVars", name)) value = String(BigInt.asIntN(64, calculate(old, this) + calculate(text, this)));
    if (this.has("lowercaseVars", name)) value = value.toLowerCase();
    if (this.has("uppercaseVars", name)) value = value.toUpperCase();
    this.#shell.run.checkLength(value.length);
    if (key !== undefined || this.#state.arrays.has(name)) {
      this.#setElement(name, key ?? "0", value);
      return;
    }
    if (name === "PATH") this.#shell.hashed.clear();
    if (name === "RANDOM") this.random = { seed: Number(value) >>> 0, last: 0 };
    if (name === "SECONDS") this.#state.startTime = Date.now() - 1000 * Number(calculate(value, this));
    // Where just-bash's `getopts` stands within a word.
    if (name === "OPTIND") this.#state.env.delete("__GETOPTS_CHARINDEX");
    this.#state.env.set(name, value);
    if (this.#state.options.allexport) this.mark("exportedVars", name);
  }

  setList(given: string, values: string[]): void {
    const { name } = this.resolve(given);
    this.clearArray(name);
    for (const [index, value] of values.entries()) this.set(name, value, String(index));
  }

  clearArray(name: string): void {
    this.checkWritable(name);
    this.#state.env.delete(name);
    this.#dropArray(name);
    this.toArray(name);
  }

  /** The array of that name, which may be changed. A scalar becomes its first element. */
  toArray(name: string): Table {
    const { arrays, env } = this.#state;
    const found: Table | undefined = arrays.get(name);
    if (found && !found.sharers) return found;
    const scalar = env.get(name);
    const elements = new Map(found?.elements ?? (scalar === undefined ? [] : [["0", scalar]]));
    const array: Table = { kind: this.has("associativeArrays", name) ? "associative" : "indexed", elements };
    this.#dropArray(name);
    env.delete(name);
    arrays.set(name, array);
    return array;
  }

  unset({ name, key }: Reference): void {
    if (this.has("readonlyVars", name)) throw new ShellError(`${name}: cannot unset: readonly variable`);
    if (key !== undefined && this.#state.arrays.has(name)) {
      const array = this.toArray(name);
      if (array.elements.delete(key) && array.highest === Number(key)) {
        array.highest = array.elements.has(String(array.highest - 1)) ? array.highest - 1 : undefined;
      }
    } else if (key === undefined || key === "0") {
      this.#forget(name);
      // Unsetting the local of a caller uncovers what that hid.
      const scope = this.scopes.findLast((each) => each.has(name));
      const staysLocal = scope !== undefined && scope === this.scopes.at(-1);
      this.mark("declaredVars", name, staysLocal);
      if (!scope || staysLocal) return;
      this.restore(new Map([[name, scope.get(name) as Saved]]));
      scope.delete(name);
    }
  }

  checkWritable(name: string): void {
    if (this.has("readonlyVars", name)) throw new ShellError(`${name}: readonly variable`);
  }

  /** Starts a new variable of that name, which lasts until `scope` is restored. */
  shadow(name: string, scope: Scope): void {
    if (scope.has(name)) return;
    this.checkWritable(name);
    const attributes = ATTRIBUTES.filter((attribute) => this.has(attribute, name));
    const array: Table | undefined = this.#state.arrays.get(name);
    scope.set(name, { value: this.#state.env.get(name), array, attributes });
    this.#state.arrays.delete(name);
    this.#forget(name);
    this.mark("exportedVars", name, attributes.includes("exportedVars"));
  }

  restore(scope: Scope): void {
    for (const [name, { value, array, attributes }] of scope) {
      this.#forget(name);
      if (value !== undefined) this.#state.env.set(name, value);
      if (array) this.#state.arrays.set(name, array);
      for (const attribute of attributes) this.mark(attribute, name);
    }
  }

  /** Runs `work` as if the variable that `scope` hides were in sight. */
  async uncovering(name: string, scope: Scope, work: () => Promise<void>): Promise<void> {
    const local: Scope = new Map();
    this.shadow(name, local);
    this.restore(new Map([[name, scope.get(name) as Saved]]));
    scope.delete(name);
    await work();
    this.shadow(name, scope);
    this.restore(local);
  }

  names(): string[] {
    return [...this.#state.env.keys(), ...this.#state.arrays.keys()]
      .filter((name) => NAME.test(name) && !name.startsWith(ALIAS_PREFIX))
      .sort();
  }

  exported(): Record<string, string> {
    const { env, exportedVars = [] } = this.#state;
    const textOf = (name: string): string =>
      (name === "SHELLOPTS" || name === "BASHOPTS" ? this.get(name) : env.get(name)) as string;
    return Object.fromEntries([...exportedVars].flatMap((name) => (env.has(name) ? [[name, textOf(name)]] : [])));
  }

  get positional(): string[] {
    return this.parameters.list.slice(this.parameters.shifted);
  }

  set positional(list: string[]) {
    this.parameters = { list, shifted: 0 };
  }

  #setElement(name: string, key: string, value: string): void {
    const array = this.toArray(name);
    const isIndexed = array.kind === "indexed";
    if (isIndexed ? key.startsWith("-") : key === "") throw new ShellError(`${name}[${key}]: bad array subscript`);
    if (!array.elements.has(key)) {
      this.#shell.run.checkCount(array.elements.size + 1);
      const isInOrder = array.elements.size === 0 || Number(key) > (array.highest ?? Infinity);
      array.highest = isIndexed && isInOrder ? Number(key) : undefined;
    }
    array.elements.set(key, value);
  }

  #ordered(array: Table): Table {
    if (array.highest !== undefined || array.elements.size === 0) return array;
    const entries = [...array.elements].sort(([a], [b]) => Number(a) - Number(b));
    return Object.assign(array, { elements: new Map(entries), highest: Number(entries.at(-1)?.[0]) });
  }

  #forget(name: string): void {
    if (name === "PATH") this.#shell.hashed.clear();
    this.#state.env.delete(name);
    this.#dropArray(name);
    for (const attribute of ATTRIBUTES) this.mark(attribute, name, false);
  }

  #dropArray(name: string): void {
    const array: Table | undefined = this.#state.arrays.get(name);
    if (array?.sharers) array.sharers--;
    this.#state.arrays.delete(name);
  }

  #share(change: 1 | -1): void {
    const hidden = this.scopes.flatMap((scope) => [...scope.values()].flatMap(({ array }) => array ?? []));
    for (const array of [...this.#state.arrays.values(), ...hidden] as Table[]) {
      array.sharers = Math.max(0, (array.sharers ?? 0) + change);
    }
  }
}
