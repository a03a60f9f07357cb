import type { Command } from "commander";
import { parseDuration } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { tell } from "../output.ts";
import { interruptibleOnce, LEASE_WAIT_MS } from "../session.ts";
import { declareMountOptions, type MountOptions, mountFor } from "../shell/mount.ts";
import { declareProviderOptions, JUST_BASH, type ProviderFlags, providerFor } from "../shell/provider.ts";

export const mcp: Command = defineCommand<[], MountOptions & ProviderFlags & { timeout?: number }>({
  name: "mcp",
  summary: "serve the workspace to an MCP client, on stdin and stdout",
  examples: ["s3cfs mcp -w s3://my-bucket/agents/alice", "s3cfs mcp --readonly", "s3cfs mcp --provider bubblewrap"],
  declare: (command) =>
    declareProviderOptions(
      declareMountOptions(command).option(
        "--timeout <duration>",
        "stop a command after this long, unless its call says otherwise",
        parseDuration,
      ),
      JUST_BASH,
    ),
  async run(session, options) {
    const { serveMcp } = await import("../../adapters/mcp/server.ts");
    const signal = interruptibleOnce();
    // First, so that a missing peer or a wrong option creates nothing.
    const provider = await providerFor(options, JUST_BASH);
    // Clients start a server whether or not they will use it, and often several.
    const filesystem = await mountFor(session, options, {
      lease: "lazy",
      leaseWaitMs: session.options.wait ?? LEASE_WAIT_MS,
    });
    if (process.stdin.isTTY) tell("s3cfs: waiting for an MCP client's messages on stdin; Ctrl-D ends it");
    try {
      await serveMcp({
        shell: { filesystem, provider, cwd: options.cwd },
        version: mcp.parent?.version() ?? "",
        timeoutMs: options.timeout || undefined,
        ...{ input: process.stdin, output: process.stdout, signal },
        warn: (message) => tell(`s3cfs: ${message}`),
      });
    } finally {
      process.stdin.destroy();
    }
    if (!signal.aborted) return;
    process.exitCode = signal.reason.exitCode;
    await session.manager.closeWithoutCheckpoints();
  },
});
