import type { Bash } from "just-bash";
import { importPeer } from "../import-peer.ts";
import type { ShellOptions } from "../provider/shell-options.ts";
import { checkFit } from "./workarounds/check-fit.ts";

let imported: typeof Bash | undefined;
const checks = new WeakMap<typeof Bash, Promise<void>>();

/** just-bash's class, injected or imported, once it has shown that the workarounds fit it. */
export async function loadBash(options: Pick<ShellOptions, "Bash" | "justBashModule">): Promise<typeof Bash> {
  let BashClass = options.Bash ?? options.justBashModule?.Bash ?? imported;
  if (!BashClass) BashClass = imported = (await importPeer("just-bash", () => import("just-bash"))).Bash;
  if (!checks.has(BashClass)) checks.set(BashClass, checkFit(BashClass));
  await checks.get(BashClass);
  return BashClass;
}
