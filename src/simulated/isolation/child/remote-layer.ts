import { pathError } from "../../../errors.ts";
import { KiB } from "../../../limits.ts";
import type { WorkspaceLayer } from "../../fs/layer.ts";
import { LAYER_METHODS, type LayerMethod, type LayerName } from "../protocol.ts";
import type { ServerLink } from "./server-link.ts";

/** Far above any path that could exist. A script can make one of 256 MiB, which the server should never see. */
const LONGEST_TEXT = 64 * KiB;

export function checkLength(arg: unknown): void {
  if (typeof arg === "string" && arg.length > LONGEST_TEXT) throw pathError("ENAMETOOLONG", "open", arg.slice(0, 255));
}

/** A layer of the server, each call of which is one question. */
export function remoteLayer(link: ServerLink, layer: LayerName): Omit<WorkspaceLayer, "imply"> {
  const ask = (method: LayerMethod, args: unknown[]): unknown => {
    args.forEach(checkLength);
    return link.ask("layer", layer, method, ...args);
  };
  const methods = LAYER_METHODS.map((method) => [method, async (...args: unknown[]) => ask(method, args)]);
  return { ...Object.fromEntries(methods), getAllPaths: () => ask("getAllPaths", []) };
}
