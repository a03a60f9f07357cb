import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { type News, Notices } from "../../host/notices.ts";
import { ChannelStream } from "../../supervisor/protocol/channel-stream.ts";
import type { Rlimits } from "../../supervisor/protocol/jobs.ts";
import type { Channel, Handlers } from "../../supervisor/protocol/peer.ts";
import type { Inside } from "./inside.ts";
import { isAsked, limitPhrase } from "./limits/options.ts";
import { LimitWatch } from "./limits/watch.ts";
import { Ports } from "./network/ports.ts";
import { SandboxNetwork } from "./network/sandbox-network.ts";
import type { Secret } from "./types.ts";

/** One command's stay under the policy. */
export interface Admission {
  rlimits: Rlimits;
  /** Called once, with the exit code if there is one. `failed` says that the command has left its files over the limit. */
  leave(exitCode?: number): Promise<{ notices: string; failed: boolean }>;
}

/** What one server does around a running sandbox, whichever its provider: ports, the allowlist, secrets, and the limits. */
export class SandboxPolicy {
  /** Variables for every command. They are complete once `apply` has resolved. */
  readonly env: Record<string, string>;
  /** For what the machine opens. */
  readonly handlers: Handlers = { "walls.proxy": (_: unknown, channel: Channel) => this.#network.serve(channel) };
  readonly #inside: Inside;
  readonly #ports: Ports;
  readonly #notices = new Notices();
  readonly #network: SandboxNetwork;
  #watch: LimitWatch | undefined;
  /** Since the last command's end. What befalls the processes that it left is told to the next. */
  #pendingNotices: News | undefined;
  #mayHaveSpawned = false;
  #closing: Promise<void> | undefined;

  constructor(inside: Inside) {
    this.#inside = inside;
    this.#network = new SandboxNetwork(inside, (text) => this.notify(text));
    this.env = this.#network.env;
    this.#ports = new Ports((port) => {
      if (inside.alive) return new ChannelStream(inside.peer.open("walls.dial", port, { background: true }));
      // A sandbox that dies by itself is cleared away only by the next command.
      return void this.#ports.close();
    });
  }

  /** Rejects with `ENOTSUP` for a limit or a rule that cannot be kept. `close` must follow in any case. */
  async apply(isAdopted: boolean): Promise<void> {
    const inside = this.#inside;
    this.#mayHaveSpawned = isAdopted;
    if (inside.plan.limits) {
      const enforcers = await inside.plan.limits();
      this.#watch = new LimitWatch(inside, enforcers, this.#notices, (text) => this.notify(text));
    }
    if (isAdopted) this.#watch?.wake();
    await this.#network.apply();
  }

  /** The same names and hosts as the sandbox has, perhaps with other values. They hold for all of its processes. */
  useSecrets(secrets: Record<string, Secret> | undefined): void {
    this.#network.useSecrets(secrets);
  }

  /** For the commands that are running, or else the next. */
  notify(notice: string): void {
    this.#notices.post(notice);
    if (!this.#mayHaveSpawned || !this.#inside.alive) return;
    this.#inside.peer.call("walls.notice", notice, { background: true }).catch(logCaught);
  }

  async admit(): Promise<Admission> {
    const { options } = this.#inside.spec;
    const watch = this.#watch;
    const pending = this.#pendingNotices;
    this.#pendingNotices = undefined;
    watch?.wake();
    const news = pending ?? this.#notices.follow();
    const rlimits = (await watch?.begin()) ?? {};
    const overruns = watch?.overruns;
    return {
      rlimits,
      leave: async (exitCode) => {
        await watch?.end();
        const hasDied = exitCode === undefined && !this.#closing && !this.#inside.alive;
        // A guest with a kernel of its own is one process to the host's, and its counters go with it.
        if (hasDied && isAsked(options, "memoryBytes")) {
          this.notify(`it ended, perhaps by ${limitPhrase("memoryBytes", options.limits?.memoryBytes ?? 0)}`);
        }
        this.#pendingNotices = this.#notices.follow();
        return { notices: news(exitCode), failed: watch?.overruns !== overruns };
      },
    };
  }

  /** For a command whose end this server may not see. The supervisor follows the notices for it. */
  async admitSpawned(): Promise<Rlimits> {
    this.#mayHaveSpawned = true;
    const watch = this.#watch;
    if (!watch) return {};
    const rlimits = await watch.begin();
    try {
      await this.#inside.peer.call("walls.orders", watch.orders());
    } finally {
      await watch.end();
    }
    return rlimits;
  }

  async portUrl(port: number): Promise<string> {
    if (this.#closing || !this.#inside.alive) throw new FsError("EIO", "the sandbox has ended", { cure: "ask again" });
    return this.#ports.url(port);
  }

  /** Ends all that it started, and no guest. */
  close(): Promise<void> {
    this.#closing ??= (async () => {
      await Promise.all([this.#ports.close(), this.#watch?.stop(), this.#network.close()]);
    })();
    return this.#closing;
  }
}
