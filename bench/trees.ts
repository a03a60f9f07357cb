import { rxjsFiles } from "../test/support/rxjs.ts";

export const TREE_NAMES = ["200", "rxjs", "10000", "100000", "1000000"] as const;
export type TreeName = (typeof TREE_NAMES)[number];

export interface Tree {
  name: string;
  label: string;
  /** A word whose files hold under 2% of the bytes. */
  rareWord: string;
  /** Relative paths and contents, each folder's files together. */
  files(): Iterable<[string, Uint8Array]>;
}

const WORDS = `account buffer client config context delay entry error event filter handler index input length message
  number option order output parser queue record request result schema server session source state stream target value`.split(
  /\s+/,
);
const FILES_A_FOLDER = 50;
const RARE_WORD = "reconcileLedger";

export function generatedPath(index: number): string {
  const folder = Math.floor(index / FILES_A_FOLDER);
  return `package-${Math.floor(folder / 20)}/module-${folder % 20}/file-${index}.ts`;
}

/** Source-like text of 1 to 24 lines, about 700 bytes on average, the same in every run. */
function* generate(count: number): Iterable<[string, Uint8Array]> {
  let seed = 1;
  const random = (below: number): number => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % below;
  };
  const word = () => WORDS[random(WORDS.length)];
  for (let index = 0; index < count; index++) {
    let text = index % 200 === 7 ? `import { ${RARE_WORD} } from "./ledger.ts";\n` : "";
    for (let lines = 1 + random(24); lines > 0; lines--) {
      text += `export const ${word()}${random(1000)} = ${word()}.${word()}(${word()}, ${random(100_000)});\n`;
    }
    yield [generatedPath(index), Buffer.from(text)];
  }
}

export function tree(name: TreeName): Tree {
  if (name === "rxjs") return { name, label: "rxjs", rareWord: "UnaryFunction", files: rxjsFiles };
  return generatedTree(Number(name));
}

export function generatedTree(count: number): Tree {
  const label = `${count.toLocaleString("en")} files`;
  return { name: String(count), label, rareWord: RARE_WORD, files: () => generate(count) };
}
