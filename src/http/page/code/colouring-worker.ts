// Finds the syntax colours of texts. It runs apart from the page: see colours.ts.
import type { RootContent } from "hast";
import { common, createLowlight } from "lowlight";
import type { Job, Token } from "./tokens.ts";

const lowlight = createLowlight(common);
lowlight.registerAlias({ xml: ["vue", "svelte", "astro", "htm"], ini: ["env"] });

addEventListener("message", ({ data: { texts, path } }: MessageEvent<Job>) => {
  postMessage("started");
  const language = path.slice(Math.max(path.lastIndexOf("/"), path.lastIndexOf(".")) + 1).toLowerCase();
  postMessage(lowlight.registered(language) ? texts.map((text) => tokensByLine(text, language)) : undefined);
});

function tokensByLine(text: string, language: string): Token[][] {
  const lines: Token[][] = [[]];
  function add(node: RootContent, kind: string): void {
    if (node.type === "element") {
      const own = (node.properties.className as string[]).join(" ");
      for (const child of node.children) add(child, own);
    }
    if (node.type !== "text") return;
    for (const [index, part] of node.value.split("\n").entries()) {
      if (index > 0) lines.push([]);
      if (part) lines.at(-1)?.push({ text: part, kind });
    }
  }
  for (const node of lowlight.highlight(language, text).children) add(node, "");
  return lines;
}
