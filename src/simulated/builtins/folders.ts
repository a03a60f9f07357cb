import { posix } from "node:path";
import { PermissionDenied, pathError } from "../../errors.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import { CommandError } from "../steps/errors.ts";
import { naming } from "../steps/redirections.ts";
import type { Shell } from "../steps/shell.ts";
import { Refusal } from "../workarounds/notices.ts";
import { optionsOf } from "./options.ts";

async function folderAt({ files: { tree } }: Shell, path: string): Promise<string> {
  const real = await tree.realpath(path);
  if ((await tree.lookup(real))?.type !== "directory") throw pathError("ENOTDIR", "chdir", path);
  if (!(await tree.access(real, "x"))) throw new PermissionDenied("chdir", path);
  return real;
}

/** `cd ..` goes back the way that the shell came, and every other `..` to the real parent. just-bash knows only the first. */
async function changeFolder(shell: Shell, command: string, name: string, isPhysical = false): Promise<void> {
  const { state, variables } = shell;
  const from = shell.logicalFolder;
  const spelt = name.startsWith("/") ? name : `${from}/${name}`;
  let logical = isPhysical ? undefined : posix.resolve(spelt);
  for (const { index } of spelt.matchAll(/\/\.\.(?=\/|$)/g)) {
    if (!(await shell.files.tree.exists(`${posix.resolve(spelt.slice(0, index) || "/")}/`))) logical = undefined;
  }
  const found = logical && (await unlessPathError(folderAt(shell, logical)));
  state.cwd = found || (await naming(`${command}: ${name}`, folderAt(shell, shell.path(name))));
  shell.logicalFolder = (found && logical) || state.cwd;
  variables.set("OLDPWD", from);
  variables.set("PWD", shell.logicalFolder);
}

export async function cd(shell: Shell, args: string[]): Promise<number> {
  const [options, operands] = optionsOf("cd", args, "LPe");
  if (operands.length > 1) throw new CommandError("cd: too many arguments");
  const [given] = operands;
  const variable = given === undefined ? "HOME" : given === "-" ? "OLDPWD" : undefined;
  let name = variable ? shell.variables.get(variable) : given;
  if (name === undefined) throw new CommandError(`cd: ${variable} not set`);
  let prints = given === "-";
  for (const folder of /^(?:\/|\.\.?(?:\/|$)|$)/.test(name) ? [] : (shell.variables.get("CDPATH")?.split(":") ?? [])) {
    if (!(await shell.files.tree.exists(shell.path(`${folder || "."}/${name}/`)))) continue;
    if (folder) [name, prints] = [`${folder}/${name}`, true];
    break;
  }
  await changeFolder(shell, "cd", name || ".", options.has("P") || shell.state.options.physical);
  if (prints) await shell.print(`${shell.logicalFolder}\n`);
  return 0;
}

export async function pwd(shell: Shell, args: string[]): Promise<number> {
  const [options] = optionsOf("pwd", args, "LP");
  await shell.print(
    `${[...options.keys()].at(-1) === "P" || shell.state.options.physical ? shell.state.cwd : shell.logicalFolder}\n`,
  );
  return 0;
}

/** `pushd`, `popd` and `dirs`. */
export async function folderStack(shell: Shell, args: string[], command: string): Promise<number> {
  if (args.some((arg) => /^[+-](?:\d+|n)$/.test(arg))) throw new Refusal(`${command} ${args.join(" ")}`, "use cd");
  const [options, [name]] = optionsOf(command, args, command === "dirs" ? "clpv" : "");
  shell.state.directoryStack ??= [];
  const stack = shell.state.directoryStack;
  const from = shell.logicalFolder;
  if (command !== "dirs") {
    const target = (name === "-" ? shell.variables.get("OLDPWD") : name) ?? stack[0];
    if (target === undefined)
      throw new CommandError(`${command}: ${command === "popd" ? "directory stack empty" : "no other directory"}`);
    await changeFolder(shell, command, target);
    stack.splice(0, Number(name === undefined), ...(command === "pushd" ? [from] : []));
  }
  if (options.has("c")) {
    stack.length = 0;
    return 0;
  }
  const home = options.has("l") ? "" : (shell.variables.get("HOME") ?? "");
  const folders = [shell.logicalFolder, ...stack].map((folder, index) => {
    const short = home.length > 1 && `${folder}/`.startsWith(`${home}/`) ? `~${folder.slice(home.length)}` : folder;
    return options.has("v") ? `${String(index).padStart(2)}  ${short}` : short;
  });
  await shell.print(`${folders.join(options.has("p") || options.has("v") ? "\n" : " ")}\n`);
  return 0;
}
