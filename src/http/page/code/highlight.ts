import type { RootContent } from "hast";
import { common, createLowlight } from "lowlight";

export interface Token {
  text: string;
  /** Its classes. */
  kind: string;
}

/** The grammars are regular expressions, which some texts keep busy for the square of their length. */
const MOST = { lineLength: 1000, textLength: 100_000 };

const lowlight = createLowlight(common);
const ALIASES = new Map(Object.entries({ vue: "xml", svelte: "xml", astro: "xml", htm: "xml", env: "ini" }));

function languageOf(path: string): string | undefined {
  const name = path.slice(Math.max(path.lastIndexOf("/"), path.lastIndexOf(".")) + 1).toLowerCase();
  const language = ALIASES.get(name) ?? name;
  return /^[a-z+#]+$/.test(language) && name !== "constructor" && lowlight.registered(language) ? language : undefined;
}

/** The tokens of each line. */
export function highlight(lines: string[], path: string): Token[][] {
  const language = languageOf(path);
  const plain = lines.map((text) => [{ text, kind: "" }]);
  const text = lines.map((line) => (line.length > MOST.lineLength ? "" : line)).join("\n");
  if (!language || text.length > MOST.textLength) return plain;
  const coloured: Token[][] = [[]];
  function add(node: RootContent, kind: string): void {
    if (node.type === "element") {
      const own = (node.properties.className as string[]).join(" ");
      for (const child of node.children) add(child, own);
    }
    if (node.type !== "text") return;
    for (const [index, part] of node.value.split("\n").entries()) {
      if (index > 0) coloured.push([]);
      if (part) coloured.at(-1)?.push({ text: part, kind });
    }
  }
  for (const node of lowlight.highlight(language, text).children) add(node, "");
  // No slip of a grammar may change what is shown.
  return plain.map(
    (line, at) => (coloured[at]?.map((token) => token.text).join("") === lines[at] ? coloured[at] : line) as Token[],
  );
}
