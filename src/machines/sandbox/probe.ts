import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { FsError } from "../../errors.ts";
import { checkProvider } from "./options.ts";
import { remoteProvider } from "./registry.ts";
import { Sandbox } from "./sandbox.ts";
import type { ProviderConfig } from "./types.ts";

/** Starts a sandbox on an empty folder and runs a command in it. Rejects with the reason and the cure if that fails. */
export async function probeProvider(provider: string | ProviderConfig): Promise<void> {
  const config = checkProvider(provider);
  const home = await mkdtemp(join(tmpdir(), "s3cfs-probe-"));
  try {
    const greet = async (sandbox: Sandbox): Promise<void> => {
      const chunks: Uint8Array[] = [];
      const onOutput = (_: unknown, bytes: Uint8Array): void => void chunks.push(bytes);
      const { exitCode } = await sandbox.run({ command: "echo $((6 * 7))", cwd: "/", env: {}, onOutput }).ended;
      const output = Buffer.concat(chunks).toString();
      if (exitCode === 0 && output.includes("42")) return;
      throw new FsError("ENOTSUP", `the provider ${config.type} starts, but its shell fails: ${output.trim()}`);
    };
    if (remoteProvider(config))
      return await (await import("../remote/probe.ts")).withRemoteSandbox(home, config, greet);
    const root = join(home, "root");
    await mkdir(root);
    const sandbox = await Sandbox.open({ config, root, folder: join(home, "sandbox"), state: join(home, "state") });
    await greet(sandbox).finally(() => sandbox.stop());
  } finally {
    await rm(home, { recursive: true, force: true });
  }
}
