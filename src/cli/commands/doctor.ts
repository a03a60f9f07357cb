import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { logCaught, logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { systemRuntime } from "../../runtime.ts";
import { withCounts } from "../../storage/store/counting-store.ts";
import type { ObjectStore } from "../../storage/store/object-store.ts";
import { openStore } from "../../storage/store/open-store.ts";
import { withRetries } from "../../storage/store/retrying-store.ts";
import { checkPrefix, FOLDER, type MountConfig, workspaceOf } from "../../workspace/index.ts";
import { defineCommand } from "../define-command.ts";
import { CHECKS, type Check, Misbehaviour, PROBES } from "../doctor-checks.ts";
import { paint, tell, visible } from "../output.ts";
import { describeProvider, type ProviderFinding, providerChecks } from "../provider-checks.ts";
import { interruptible, type Session } from "../session.ts";
import { declareProviderOptions, type ProviderFlags } from "../shell/provider.ts";

const TIMEOUT_MS = 5000;

type Finding = { name: string } & (
  | { status: "ok"; ms: number }
  | { status: "failed"; problem: string; advice?: string }
  | { status: "skipped" }
);

export const doctor: Command = defineCommand<[], ProviderFlags>({
  name: "doctor",
  summary: "try what a workspace needs of its store, and each provider, and say what to change",
  examples: [
    "s3cfs doctor -w s3://my-bucket/agents --endpoint http://localhost:9000",
    "s3cfs doctor --provider container --image node:24",
  ],
  declare: (command) => declareProviderOptions(command, "none is required"),
  async run(session, flags) {
    const probes = providerChecks(flags);
    const config = session.config();
    const folder = `${checkPrefix(config.prefix)}${FOLDER}/doctor/${randomUUID()}/`;
    const opened = await openStore(config);
    const newFolders = config.directory ? missingFolders(join(opened.description, folder, ".")) : [];
    const timeoutMs = (): number => config.storeTimeoutMs ?? TIMEOUT_MS;
    const bare = withRetries(opened.store, { timeoutMs, runtime: systemRuntime });
    const kmsKeyId = config.kmsKeyId?.trim() ?? (await rememberedKey(session, timeoutMs()));
    const store: ObjectStore = { ...bare, put: (key, body, options) => bare.put(key, body, { ...options, kmsKeyId }) };
    const signal = interruptible();
    const checks: Finding[] = [];
    const passed = (name: string): boolean => checks.some((check) => check.name === name && check.status === "ok");
    try {
      for (const check of CHECKS) {
        signal.throwIfAborted();
        const possible = check.needs === undefined || passed(check.needs);
        checks.push(possible ? await attempt(check, store, folder, config) : { name: check.name, status: "skipped" });
      }
    } finally {
      if (passed("credentials") && !passed("delete")) await cleanUp(store, folder, session.name);
      // One that somebody else has put something in meanwhile stays.
      for (const path of newFolders) await rmdir(path).catch(logCaught);
      opened.close();
    }
    const providers: ProviderFinding[] = [];
    for (const probe of probes) {
      signal.throwIfAborted();
      providers.push(await probe());
    }
    const isFit = CHECKS.every(({ name }) => passed(name));
    const ok = isFit && providers.every(({ status }) => status !== "failed");
    if (!ok) process.exitCode = 1;
    await session.show({ workspace: session.name, ok, checks, providers }, () => [
      ...checks.map(describe),
      ...providers.map(describeProvider),
    ]);
    if (!session.options.json) tell(`The store of ${session.name} is ${isFit ? "fit" : "not fit"} for a workspace.`);
  },
});

/** Whatever keeps the workspace from opening is for the checks to name. */
async function rememberedKey(session: Session, storeTimeoutMs: number): Promise<string | undefined> {
  if (!("bucket" in session.workspace)) return undefined;
  try {
    return (await workspaceOf(await session.openReadonly(undefined, { storeTimeoutMs })).storedPolicy()).kmsKeyId;
  } catch (error) {
    logCaught(error);
    return undefined;
  }
}

/** The latency is the mean of the check's requests. */
async function attempt(
  { name, advice, run }: Check,
  store: ObjectStore,
  folder: string,
  config: MountConfig,
): Promise<Finding> {
  const requests = { get: 0, put: 0, list: 0, delete: 0 };
  const start = performance.now();
  try {
    await run(withCounts(store, requests), folder, config);
    const total = Object.values(requests).reduce((sum, amount) => sum + amount);
    return { name, status: "ok", ms: Math.round(((performance.now() - start) / total) * 10) / 10 };
  } catch (error) {
    logCaught(error);
    if (error instanceof Misbehaviour) return { name, status: "failed", problem: error.message, advice };
    if (error instanceof FsError) return { name, status: "failed", problem: error.message };
    throw error;
  }
}

async function cleanUp(store: ObjectStore, folder: string, workspace: string): Promise<void> {
  await store
    .delete(PROBES.map((name) => folder + name))
    .catch(
      logging(() => tell(`s3cfs: could not clean up; delete what is under ${workspace}/${FOLDER}/doctor/ yourself`)),
    );
}

/** Deepest first. */
function missingFolders(path: string): string[] {
  return existsSync(path) ? [] : [path, ...missingFolders(dirname(path))];
}

function describe(finding: Finding): string {
  const name = finding.name.padEnd(19);
  if (finding.status === "ok") return `${paint("green", "ok     ")} ${name} ${finding.ms} ms a request`;
  if (finding.status === "skipped") return `${paint("dim", "skipped")} ${finding.name}`;
  return `${paint("red", "FAILED ")} ${name} ${visible([finding.problem, finding.advice].filter(Boolean).join("; "))}`;
}
