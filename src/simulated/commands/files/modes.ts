import { Refusal } from "../../workarounds/notices.ts";
import type { Call, Tool } from "../call.ts";
import { curly, misuse, quote } from "../wording.ts";
import { modeAfter } from "./mode-notation.ts";
import { folderName, look, makeFolders, stepsOf, succeeds } from "./paths.ts";
import { modeText, OWNER } from "./status.ts";
import { walk } from "./walk.ts";

const REPORTING = "R|recursive f|silent|quiet v|verbose c|changes reference= preserve-root no-preserve-root";
const DASHED_MODE = /^-[rwxXstugoa0-7][-rwxXstugoa0-7,+=]*$/;

function spelt(mode: number): string {
  return `${mode.toString(8).padStart(4, "0")} (${modeText({ type: "file", mode }).slice(1)})`;
}

function missingAfter(call: Call, word: string | undefined): Error {
  return misuse(call.name, word ? `missing operand after ${curly(word)}` : "missing operand");
}

/** Under `-f` a name that leads nowhere fails without a word. */
async function isQuietlyMissing(call: Call, name: string): Promise<boolean> {
  const isMissing = call.options.has("f") && !(await look(call, name));
  if (isMissing) call.exitCode = 1;
  return isMissing;
}

/** just-bash's `chmod` takes `-x` for an option, and lacks `X`. */
export const chmod: Tool = {
  name: "chmod",
  options: `${REPORTING} mode=`,
  prepare(args) {
    const end = args.includes("--") ? args.indexOf("--") : args.length;
    return args.map((arg, at) => (at < end && DASHED_MODE.test(arg) ? `--mode=${arg}` : arg));
  },
  async run(call) {
    const { options, tree, umask } = call;
    const [reference, dashed] = [options.value("reference"), options.values("mode").join(",")];
    const notation =
      reference === undefined
        ? dashed || call.operands.shift()
        : `=${(await tree.stat(call.path(reference))).mode.toString(8)}`;
    if (notation === undefined || call.operands.length === 0)
      throw missingAfter(call, dashed || reference ? undefined : notation);
    try {
      modeAfter(notation, 0, false, umask);
    } catch {
      throw misuse("chmod", `invalid mode: ${curly(notation)}`);
    }
    const report = options.last("v", "c");
    for (const operand of call.operands) {
      if (report === "v" && !(await look(call, operand))) call.print(`${quote(operand)} could not be accessed\n`);
      if (await isQuietlyMissing(call, operand)) continue;
      for await (const { name, stat } of walk(call, operand, { links: "H", enters: () => options.has("R") })) {
        if (stat.type === "symlink") {
          if (report === "v") call.print(`neither symbolic link ${quote(name)} nor referent has been changed\n`);
          continue;
        }
        const after = (mask: number): number => modeAfter(notation, stat.mode, stat.type === "directory", mask);
        const mode = after(umask);
        const change = (): Promise<void> => tree.chmod(call.path(name), mode);
        if (mode === stat.mode) {
          if (report === "v") call.print(`mode of ${quote(name)} retained as ${spelt(mode)}\n`);
        } else if ((await succeeds(call, `changing permissions of ${quote(name)}`, change)) && report)
          call.print(`mode of ${quote(name)} changed from ${spelt(stat.mode)} to ${spelt(mode)}\n`);
        if (dashed && mode & ~after(0))
          call.fail(`${name}: new permissions are ${spelt(mode).slice(6, -1)}, not ${spelt(after(0)).slice(6, -1)}`);
      }
    }
  },
};

export function isOwner(name: string): boolean {
  return name === OWNER.name || name === String(OWNER.id);
}

/** Every file belongs to the one user, who is not root, and so cannot give it away. */
function changingOwner(name: "chown" | "chgrp"): Tool {
  return {
    name,
    options: `${REPORTING} h|no-dereference dereference H L P`,
    async run(call) {
      const { options } = call;
      const owners = options.has("reference") ? "" : call.operands.shift();
      if (owners === undefined || call.operands.length === 0) throw missingAfter(call, owners);
      const what = name === "chown" ? "ownership" : "group";
      const links = options.has("R") ? (options.last("H", "L", "P") ?? "P") : options.has("h") ? "P" : "H";
      const staysOurs = owners.split(":").every((owner) => owner === "" || isOwner(owner));
      if (!staysOurs) throw new Refusal(`the owner '${owners}'`, `every file belongs to ${OWNER.name} (${OWNER.id})`);
      for (const operand of call.operands) {
        if (await isQuietlyMissing(call, operand)) continue;
        for await (const visit of walk(call, operand, { links, enters: () => options.has("R") }))
          if (options.last("v", "c") === "v") call.print(`${what} of ${quote(visit.name)} retained as ${owners}\n`);
      }
    },
  };
}

export const chown: Tool = changingOwner("chown");
export const chgrp: Tool = changingOwner("chgrp");

/** The step on the way to `name` that is a file, if one is. */
async function fileAbove(call: Call, name: string): Promise<string | undefined> {
  for (const step of stepsOf(name).slice(0, -1).reverse()) {
    const stat = await look(call, step);
    if (stat) return stat.type === "file" ? step : undefined;
  }
  return undefined;
}

/** just-bash's `mkdir` lacks `-m`, and under `-v` names the wrong folders. */
export const mkdir: Tool = {
  name: "mkdir",
  options: "p|parents m|mode= v|verbose",
  async run(call) {
    const { options, tree, umask } = call;
    if (call.operands.length === 0) throw misuse(call.name, "missing operand");
    const notation = options.value("m");
    const mode = notation === undefined ? 0o777 & ~umask : modeAfter(notation, 0o777, true, umask);
    const onMade = (name: string): void => {
      if (options.has("v")) call.print(`mkdir: created directory ${quote(name)}\n`);
    };
    for (const name of call.operands) {
      const obstacle = options.has("p") ? await fileAbove(call, name) : undefined;
      await call.attempt(`cannot create directory ${curly(obstacle ?? name)}`, async () => {
        const path = call.path(name);
        if (options.has("p") && name !== "") {
          if (!(await tree.exists(call.path(folderName(name)))))
            await makeFolders(call, stepsOf(name).slice(0, -1), onMade);
          if (await tree.exists(`${path}/`)) return tree.mkdir(path, { recursive: true });
        }
        await tree.mkdir(path, { mode });
        onMade(name);
      });
    }
  },
};
