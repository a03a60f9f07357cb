import { pathError } from "../../../errors.ts";
import { KiB } from "../../../limits.ts";
import type { Vfs } from "../../../vfs/vfs.ts";
import { REMOTE_METHODS, type RemoteMethod, type TreeName } from "../protocol.ts";
import type { ServerLink } from "./server-link.ts";

/** Far above any path that could exist. A script can make one of 256 MiB, which the server should never see. */
const LONGEST_TEXT = 64 * KiB;

export function checkLength(arg: unknown): void {
  if (typeof arg === "string" && arg.length > LONGEST_TEXT) throw pathError("ENAMETOOLONG", "open", arg.slice(0, 255));
}

/** A tree of the server, each call of which is one question. */
export function remoteFiles(link: ServerLink, tree: TreeName): Vfs {
  const ask = (method: RemoteMethod, args: unknown[]): unknown => {
    args.forEach(checkLength);
    return link.ask("files", tree, method, ...args);
  };
  const methods = REMOTE_METHODS.map((method) => [method, async (...args: unknown[]) => ask(method, args)]);
  return { ...Object.fromEntries(methods), allPaths: () => ask("allPaths", []), stored: async () => undefined };
}
