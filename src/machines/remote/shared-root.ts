import { basename, join } from "node:path";
import { LRUCache } from "lru-cache";
import { logCaught } from "../../debug.ts";
import type { CheckoutRoot } from "../../workspace/index.ts";
import type { Layout } from "../layout.ts";
import { locate } from "./loader.ts";
import { enrol } from "./site.ts";
import { targetOf } from "./target.ts";
import type { Target } from "./types.ts";

/** A failure is kept for a moment, so that a host which is down does not hold up every tool. */
const FAILURE_MS = 30_000;

/** By the options that name a machine and its folder. */
const folders = new LRUCache<string, Promise<string | undefined>>({ max: 1000 });

/**
 * Where a shared machine has the checkout of `home`, or will have it. Only a folder in its user's home has to be asked for,
 * which starts nothing. It is "/" while that machine cannot be reached.
 */
export async function sharedRoot(checkoutRoot: CheckoutRoot, home: string, layout: Layout): Promise<string> {
  const { config, attached } = layout;
  const target = layout.readonly
    ? await enrol(checkoutRoot.makeHome(basename(home)), layout, config)
    : targetOf(home, config, { attached });
  const given = target.provider.folder(config) ?? "";
  const folder = given.startsWith("/") ? given : await folderOf(target);
  return folder === undefined ? "/" : join(folder, target.name, "root");
}

function folderOf(target: Target): Promise<string | undefined> {
  const { host, sshArgs, folder } = target.options;
  const key = JSON.stringify([host, sshArgs, folder]);
  const ask = async (): Promise<string | undefined> => {
    try {
      const transport = await (await target.provider.load()).reach({ ...target, starts: "none" });
      return typeof transport === "object" ? await locate(transport, target) : undefined;
    } catch (error) {
      setTimeout(() => folders.delete(key), FAILURE_MS).unref();
      return logCaught(error);
    }
  };
  const found = folders.get(key) ?? ask();
  folders.set(key, found);
  return found;
}
