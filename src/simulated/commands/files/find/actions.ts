import type { Call } from "../../call.ts";
import { folderName, succeeds } from "../paths.ts";
import type { Entry, Test } from "./entry.ts";

export function deleting(call: Call): Test {
  return async ({ shown, path }) =>
    shown === "." || succeeds(call, `cannot delete '${shown}'`, () => call.tree.rm(path));
}

/** `-exec`, `-execdir`, `-ok` and `-okdir`. With `+`, `finish` gets the step that runs the command at the end. */
export function executing(
  call: Call,
  option: string,
  next: () => string,
  finish: (step: () => Promise<void>) => void,
): Test {
  const words: string[] = [];
  let word = next();
  for (; word !== ";" && !(word === "+" && words.at(-1) === "{}"); word = next()) words.push(word);
  if (words.length === 0) throw new Error(`invalid argument \`${word}' to \`${option}'`);
  const placeOf = async ({ shown, name }: Entry): Promise<[cwd: string, name: string]> =>
    option.endsWith("dir")
      ? [await call.tree.realpath(call.path(folderName(shown))), `./${name}${shown.endsWith("/") ? "/" : ""}`]
      : [call.context.cwd, shown];
  if (word === ";") {
    return async (entry) => {
      const [cwd, name] = await placeOf(entry);
      if (option.startsWith("-ok") && !(await call.confirm(`< ${words[0]} ... ${entry.shown} > ?`))) return false;
      return (
        (await call.run(
          words.map((given) => given.replaceAll("{}", () => name)),
          { cwd },
        )) === 0
      );
    };
  }
  if (words.slice(0, -1).some((given) => given.includes("{}")))
    throw new Error(`Only one instance of {} is supported with ${option} ... +`);
  const batches = new Map<string, string[]>();
  finish(async () => {
    for (const [cwd, names] of batches)
      if ((await call.run([...words.slice(0, -1), ...names], { cwd })) !== 0) call.exitCode = 1;
  });
  return async (entry) => {
    const [cwd, name] = await placeOf(entry);
    const names = batches.get(cwd) ?? [];
    batches.set(cwd, names);
    return names.push(name) > 0;
  };
}
