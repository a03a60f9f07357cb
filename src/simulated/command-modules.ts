import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { BashOptions, CustomCommand } from "just-bash";
import { FsError } from "../errors.ts";

/** A string is a URL, a path from the current folder, or a package that is installed there. */
export function moduleUrls(modules: (string | URL)[] = []): string[] {
  return modules.map((module) => {
    const name = String(module);
    if (/^[a-z][a-z\d+.-]+:/i.test(name)) return name;
    try {
      return pathToFileURL(existsSync(name) ? name : createRequire(resolve("main.js")).resolve(name)).href;
    } catch (cause) {
      const cure = `give a file's URL, or its path from ${process.cwd()}`;
      throw new FsError("EINVAL", `commandModules: there is no module '${name}'`, { cure, cause });
    }
  });
}

/** `options` with the modules' commands. Each `generation` evaluates the modules anew, though not what they import. */
export async function withModules(options: BashOptions, urls: string[], generation?: number): Promise<BashOptions> {
  if (urls.length === 0) return options;
  const lists = await Promise.all(urls.map((url) => loadCommands(url, generation)));
  return { ...options, customCommands: [...lists.flat(), ...(options.customCommands ?? [])] };
}

async function loadCommands(href: string, generation: number | undefined): Promise<CustomCommand[]> {
  const url = new URL(href);
  if (generation && url.protocol === "file:") url.searchParams.set("command", String(generation));
  const { default: commands } = await import(/* @vite-ignore */ url.href).catch((cause) => {
    throw new FsError("EINVAL", `commandModules: '${href}' failed to load: ${cause?.message ?? cause}`, { cause });
  });
  if (Array.isArray(commands) && commands.every(isCommand)) return commands;
  const cure = "write export default [defineCommand(...)]";
  throw new FsError("EINVAL", `commandModules: the default export of '${href}' is no list of commands`, { cure });
}

export function isCommand(command: { name?: unknown; execute?: unknown; load?: unknown } | undefined): boolean {
  return typeof command?.name === "string" && typeof (command.execute ?? command.load) === "function";
}
