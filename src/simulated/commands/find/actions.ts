import { posix } from "node:path";
import { Refusal } from "../../workarounds/notices.ts";
import { bytesToText, textToBytes } from "../../workarounds/raw-bytes.ts";
import { conversionOf, formatText } from "../c-format.ts";
import type { Call } from "../call.ts";
import { strftime, zoneOf } from "../dates.ts";
import { unescaped } from "../escapes.ts";
import { diskBytes, inodeOf, modeText, shownSize } from "../file-status.ts";
import type { Entry, Test } from "./entry.ts";

const DIRECTIVE = /%([-+ #0]*)(\d*)(?:\.(\d+))?(T.|.)/g;
const TIMES: Record<string, string> = {
  t: "%a %b %e %T.%N0 %Y",
  "T@": "%s.%N0",
  "T+": "%F+%T.%N0",
  TT: "%T.%N0",
  TS: "%S.%N0",
};

export function printing(call: Call, given: string): Test {
  const format = bytesToText(unescaped(textToBytes(given)));
  const unknown = Array.from(format.matchAll(DIRECTIVE)).find(
    (found) => !/^(?:[%pfhPHdylsmMkbiugUGt]|T.)$/.test(found[4] ?? ""),
  );
  if (unknown) throw new Refusal(`the format ${unknown[0]}`);
  return async (entry) => {
    const { shown, name, root, depth, type } = entry;
    const stat = await entry.stat();
    const values: Record<string, string | number> = {
      "%": "%",
      p: shown,
      f: name,
      h: shown.includes("/") ? shown.slice(0, shown.lastIndexOf("/")) : ".",
      P: shown.slice(root.length).replace(/^\//, ""),
      H: root,
      d: depth,
      y: type,
      l: type === "l" ? await call.fs.readlink(entry.path) : "",
      s: shownSize(stat),
      k: diskBytes(stat) / 1024,
      b: diskBytes(stat) / 512,
      m: (stat.mode & 0o7777).toString(8),
      M: modeText(stat),
      i: inodeOf(stat),
      u: "user",
      g: "user",
      U: 1000,
      G: 1000,
    };
    call.print(
      format.replace(DIRECTIVE, (_, ...groups: string[]) => {
        const conversion = conversionOf(groups, () => 0);
        const { letter } = conversion;
        return formatText(
          String(values[letter] ?? strftime(TIMES[letter] ?? `%${letter[1]}`, stat.mtime, zoneOf(call))),
          conversion,
        );
      }),
    );
    return true;
  };
}

export function deleting(call: Call): Test {
  return async ({ shown, path }) =>
    shown === "." ||
    ((await call.attempt(`cannot delete '${shown}'`, () => call.fs.rm(path).then(() => true))) ?? false);
}

/** `-exec` and `-execdir`. With `+`, `finish` gets the step that runs the command at the end. */
export function executing(
  call: Call,
  option: string,
  next: () => string,
  finish: (step: () => Promise<void>) => void,
): Test {
  const words: string[] = [];
  let word = next();
  for (; word !== ";" && !(word === "+" && words.at(-1) === "{}"); word = next()) words.push(word);
  const placeOf = ({ shown, name, path }: Entry): [cwd: string, name: string] =>
    option === "-exec" ? [call.context.cwd, shown] : [posix.dirname(path), `./${name}`];
  if (word === ";") {
    return async (entry) => {
      const [cwd, name] = placeOf(entry);
      return (
        call.relay(
          await call.spawn(
            words.map((given) => given.replaceAll("{}", () => name)),
            "",
            cwd,
          ),
        ) === 0
      );
    };
  }
  if (words.slice(0, -1).some((given) => given.includes("{}")))
    throw new Error(`Only one instance of {} is supported with ${option} ... +`);
  const batches = new Map<string, string[]>();
  finish(async () => {
    for (const [cwd, names] of batches)
      if (call.relay(await call.spawn([...words.slice(0, -1), ...names], "", cwd)) !== 0) call.exitCode = 1;
  });
  return (entry) => {
    const [cwd, name] = placeOf(entry);
    const names = batches.get(cwd) ?? [];
    batches.set(cwd, names);
    return names.push(name) > 0;
  };
}
