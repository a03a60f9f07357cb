import type { ScriptNode, WordNode } from "just-bash";
import { importPeer } from "../../import-peer.ts";

export type Parse = (script: string) => ScriptNode;

export async function loadParser(): Promise<Parse> {
  return (await importPeer("just-bash", () => import("just-bash"))).parse;
}

/** A word's text, or undefined if it depends on an expansion other than a glob. */
export function fixedText(word: Pick<WordNode, "parts">): string | undefined {
  const texts = word.parts.map((part) => {
    if (part.type === "DoubleQuoted") return fixedText(part);
    if (part.type === "Glob") return part.pattern;
    return part.type === "Literal" || part.type === "SingleQuoted" || part.type === "Escaped" ? part.value : undefined;
  });
  return texts.includes(undefined) ? undefined : texts.join("");
}
