import { logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { Inside } from "./inside.ts";
import { isAsked, limitPhrase } from "./limits/options.ts";
import { LimitWatch } from "./limits/watch.ts";
import { allowlistOf, proxyVariables } from "./network/options.ts";
import { dialHost, Ports } from "./network/ports.ts";
import type { AllowlistProxy } from "./network/proxy.ts";
import { Relay } from "./network/relay.ts";
import { followNotices, type News, postNotice } from "./notices.ts";
import type { Outcome } from "./pipes.ts";
import type { Rlimits } from "./request.ts";

/** One command's stay under the policy. */
export interface Admission {
  rlimits: Rlimits;
  /** Called once, with the outcome if there is one. `failed` says that the command has left its files over the limit. */
  leave(outcome?: Outcome): Promise<{ notices: string; failed: boolean }>;
}

/** What one server does around a running sandbox, whichever its provider: ports, the allowlist, and the limits. */
export class SandboxPolicy {
  /** Variables for every command. */
  readonly env: Record<string, string>;
  readonly #inside: Inside;
  readonly #ports: Ports;
  #relay: Relay | undefined;
  #proxy: AllowlistProxy | undefined;
  #watch: LimitWatch | undefined;
  /** Since the last command's end. What befalls the processes that it left is told to the next. */
  #pendingNotices: News | undefined;
  #closing: Promise<void> | undefined;

  constructor(inside: Inside) {
    const allowlist = inside.plan.proxied ? allowlistOf(inside.spec.options) : undefined;
    this.env = allowlist ? proxyVariables(allowlist) : {};
    this.#inside = inside;
    this.#ports = new Ports(async (port) => {
      // A sandbox that dies by itself is cleared away only by the next command.
      if (!inside.supervisor.alive) return void this.#ports.close();
      return this.#relay ? (await this.#relay.link()).connect(port) : dialHost(port);
    });
  }

  /** Rejects with `ENOTSUP` for a limit or a rule that cannot be kept. `close` must follow in any case. */
  async apply(isAdopted: boolean): Promise<void> {
    const inside = this.#inside;
    const { plan, spec } = inside;
    if (plan.limits) this.#watch = new LimitWatch(inside, await plan.limits());
    if (isAdopted) this.#watch?.wake();
    const allowlist = plan.proxied ? allowlistOf(spec.options) : undefined;
    if (allowlist) {
      const { AllowlistProxy } = await import("./network/proxy.ts");
      this.#proxy = new AllowlistProxy(allowlist, (text) => this.notify(text));
    }
    if (inside.confines) this.#relay = new Relay(inside, this.#proxy?.accept.bind(this.#proxy));
    if (this.#proxy) await this.#relay?.link();
  }

  /** For the commands that are running, or else the next. */
  notify(notice: string): void {
    postNotice(this.#inside.spec.folder, notice);
  }

  async admit(): Promise<Admission> {
    const { spec, supervisor } = this.#inside;
    const watch = this.#watch;
    const news = this.#pendingNotices ?? followNotices(spec.folder);
    this.#pendingNotices = undefined;
    const rlimits = (await watch?.begin()) ?? {};
    const overruns = watch?.overruns;
    await this.#mendRelay();
    return {
      rlimits,
      leave: async (outcome) => {
        await watch?.end();
        const hasDied = outcome && !outcome.end && !this.#closing && (await supervisor.ask("ping")) === undefined;
        // A guest with a kernel of its own is one process to the host's, and its counters go with it.
        if (hasDied && isAsked(spec.options, "memoryBytes")) {
          this.notify(`it ended, perhaps by ${limitPhrase("memoryBytes", spec.options.limits?.memoryBytes ?? 0)}`);
        }
        this.#pendingNotices = followNotices(spec.folder);
        return { notices: news(outcome?.end?.exitCode), failed: watch?.overruns !== overruns };
      },
    };
  }

  /** For a command whose end this server may not see. Its keeper follows the notices. */
  async admitSpawned(): Promise<Rlimits> {
    await this.#mendRelay();
    const rlimits = await this.#watch?.begin();
    await this.#watch?.end();
    return rlimits ?? {};
  }

  async portUrl(port: number): Promise<string> {
    if (!this.#closing) await this.#relay?.link();
    if (this.#closing) throw new FsError("EIO", "the sandbox has ended", { cure: "ask again" });
    return this.#ports.url(port);
  }

  /** Ends all that it started, and no guest. */
  close(): Promise<void> {
    this.#closing ??= (async () => {
      this.#proxy?.close();
      await Promise.all([this.#ports.close(), this.#watch?.stop(), this.#relay?.close()]);
    })();
    return this.#closing;
  }

  /** Without its relay a sandbox has no network at all. The command still runs, as it may be the one that makes room. */
  async #mendRelay(): Promise<void> {
    if (this.#proxy) await this.#relay?.link().catch(logging((error) => this.notify(error.reason ?? error.message)));
  }
}
