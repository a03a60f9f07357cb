// Reads grammar/*.txt. A line `@name` starts a rule, and each line after it is one of the rule's choices:
//
//   «name»     stands for that rule          ⏎      a line break
//   «a¦b¦c»    a choice in place             ⇥      a tab
//   3× ...     is three times as likely      ## ... a comment
//
// The first choice of a rule is its simplest, and must not lead back to the rule.
import { readdirSync, readFileSync } from "node:fs";

export interface Choice {
  id: number;
  weight: number;
  /** Text at the even places, and the names of rules between. */
  parts: string[];
}

export const RULES = new Map<string, Choice[]>();
let choiceCount = 0;

/** Parses up to the end of the line or of the choice in place, and takes what it has read out of `tokens`. */
function parseChoice(tokens: string[], weight = 1): Choice {
  const parts = [tokens.shift() ?? ""];
  while (tokens[0] === "«") {
    const choices: Choice[] = [];
    while (tokens.length > 0 && tokens.shift() !== "»") choices.push(parseChoice(tokens));
    const name = choices.length === 1 ? choices[0].parts[0] : `#${choices[0].id}`;
    if (choices.length > 1) RULES.set(name, choices);
    parts.push(name, tokens.shift() ?? "");
  }
  return { id: choiceCount++, weight, parts };
}

const folder = new URL("grammar/", import.meta.url);
for (const file of readdirSync(folder).sort()) {
  let choices: Choice[] = [];
  for (const line of readFileSync(new URL(file, folder), "utf8").split("\n")) {
    if (line === "" || line.startsWith("##")) continue;
    if (/^@[\w-]+$/.test(line)) {
      if (RULES.has(line.slice(1))) throw new Error(`${file} defines ${line} again`);
      choices = [];
      RULES.set(line.slice(1), choices);
      continue;
    }
    const [, weight = "1", text] = /^(?:(\d+)× )?(.*)$/.exec(line) as RegExpExecArray;
    const tokens = text
      .replaceAll("⏎", "\n")
      .replaceAll("⇥", "\t")
      .split(/([«¦»])/);
    choices.push(parseChoice(tokens, Number(weight)));
    if (tokens.length > 0) throw new Error(`${file} has a stray ${tokens[0]} in: ${line}`);
  }
}

for (const { parts } of [...RULES.values()].flat()) {
  const unknown = parts.find((name, at) => at % 2 === 1 && !RULES.has(name));
  if (unknown !== undefined) throw new Error(`the grammar has no rule «${unknown}»`);
}
