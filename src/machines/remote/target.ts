import { createHmac } from "node:crypto";
import { basename } from "node:path";
import type { RemoteRecord } from "../../host/remote-home.ts";
import { remoteProvider } from "../sandbox/registry.ts";
import type { ProviderConfig } from "../sandbox/types.ts";
import type { RemoteProvider, Target } from "./types.ts";

/** `home` need not exist. */
export function targetOf(
  home: string,
  options: ProviderConfig,
  { token = "", attached }: Pick<RemoteRecord, "token" | "attached">,
): Target {
  const [workspace = "", variant] = basename(home).split(".");
  const derive = (use: string): string =>
    createHmac("sha256", workspace).update(`${use} ${variant} ${token}`).digest("hex");
  const id = derive("id").slice(0, 32);
  return {
    id,
    proof: derive("proof").slice(0, 32),
    key: derive("key"),
    name: `${id}-${derive("name").slice(0, 32)}.${variant}.0`,
    provider: remoteProvider(options) as RemoteProvider,
    options,
    home,
    attached,
    folders: [],
    hidden: [],
  };
}
