import { logCaught } from "../debug.ts";
import { FsError } from "../errors.ts";
import { providerTypes } from "../shell/providers.ts";
import { tryProvider } from "../shell/try-provider.ts";
import { paint, visible } from "./output.ts";
import { checkedProvider, namedProvider, type ProviderFlags } from "./shell/provider.ts";

/** Only the provider that was asked for can have `failed`. Any other is `unavailable`. */
export type ProviderFinding = { name: string } & (
  | { status: "ok"; ms: number; note?: string }
  | { status: "failed" | "unavailable"; problem: string; advice?: string }
);

/** Starts each provider and runs a command in it. The flags apply to the one that is named, or that they are for. */
export function providerChecks(flags: ProviderFlags): (() => Promise<ProviderFinding>)[] {
  const hasOptions = Object.keys(flags).some((flag) => flag !== "provider");
  const asked = namedProvider(flags) ?? (hasOptions ? providerOf(flags) : undefined);
  const config = asked === undefined ? undefined : checkedProvider(asked, flags);
  return providerTypes().map((name) => async () => {
    const start = performance.now();
    try {
      const { confines } = await tryProvider(config?.type === name ? config : name);
      const note = confines ? undefined : "it confines nothing";
      return { name, status: "ok", ms: Math.round(performance.now() - start), note };
    } catch (error) {
      logCaught(error);
      const { reason, cure } = error instanceof FsError ? error : { reason: (error as Error).message, cure: undefined };
      return { name, status: name === asked ? "failed" : "unavailable", problem: reason, advice: cure };
    }
  });
}

function providerOf({ host, namespace, context, pod, image, kernel, modules, rootfs, accel }: ProviderFlags): string {
  if (host) return "ssh";
  if (namespace || context || pod) return "kubernetes";
  if (kernel || modules || rootfs || accel) return "microvm";
  return image ? "container" : "bubblewrap";
}

export function describeProvider(finding: ProviderFinding): string {
  const name = `provider ${finding.name}`.padEnd(19);
  if (finding.status === "ok") {
    return `${paint("green", "ok     ")} ${name} ${[`starts in ${finding.ms} ms`, finding.note].filter(Boolean).join("; ")}`;
  }
  const verdict = finding.status === "failed" ? paint("red", "FAILED ") : paint("yellow", "no     ");
  return `${verdict} ${name} ${visible([finding.problem, finding.advice].filter(Boolean).join("; "))}`;
}
