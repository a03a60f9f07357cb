import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { systemRuntime } from "../../../runtime.ts";
import { ChannelStream } from "../../../supervisor/protocol/channel-stream.ts";
import type { Channel } from "../../../supervisor/protocol/peer.ts";
import type { Inside } from "../inside.ts";
import type { Secret } from "../types.ts";
import type { Allowlist } from "./allowlist.ts";
import { allowlistOf, PROXY_PORT, proxyVariables } from "./options.ts";
import type { AllowlistProxy } from "./proxy.ts";
import type { Authority } from "./secrets/authority.ts";
import { prepareMachine } from "./secrets/machine.ts";
import { Vault } from "./secrets/vault.ts";

const RENEWAL_MS = 24 * 60 * 60_000;

/** The server's side of one sandbox's `network.allow` and `secrets`. With neither, it does nothing. */
export class SandboxNetwork {
  /** Variables for every command. They are complete once `apply` has resolved. */
  readonly env: Record<string, string> = {};
  readonly #inside: Inside;
  /** The guests reach other hosts without the server, and share their loopback with others. */
  readonly #isOwn: boolean;
  readonly #allowlist: Allowlist | undefined;
  readonly #vault: Vault | undefined;
  readonly #loaded: Promise<{ proxy: AllowlistProxy; authority?: Authority }> | undefined;
  #cancelRenewal: (() => void) | undefined;
  #isClosed = false;

  constructor(inside: Inside, notify: (notice: string) => void) {
    const { network, secrets = {} } = inside.spec.options;
    this.#inside = inside;
    this.#isOwn = network === "host" || !inside.plan.proxied;
    this.#allowlist = allowlistOf(this.#isOwn ? { secrets } : { network, secrets });
    this.#vault = Object.keys(secrets).length > 0 ? new Vault(secrets, inside.seeds.workspace) : undefined;
    // A spawned process may ask for the proxy as soon as the supervisor sees this server.
    this.#loaded = this.#allowlist && this.#load(this.#allowlist, notify);
    this.#loaded?.catch(logCaught);
  }

  /** Takes one trip, or none. */
  async apply(): Promise<void> {
    const [inside, allowlist, vault] = [this.#inside, this.#allowlist, this.#vault];
    if (!allowlist) return;
    const authority = (await this.#loaded)?.authority;
    try {
      if (!vault || !authority) {
        await inside.peer.call("walls.listen", PROXY_PORT);
        Object.assign(this.env, proxyVariables(allowlist, PROXY_PORT));
        return;
      }
      const listen = this.#isOwn ? { hosts: vault.hosts } : { port: PROXY_PORT };
      const { port, env } = await prepareMachine(inside, authority, listen);
      Object.assign(this.env, proxyVariables(allowlist, port), env, vault.placeholders);
      this.#renewDaily(() => prepareMachine(inside, authority, listen, { background: true }));
    } catch (cause) {
      const option = vault ? "secrets" : "network.allow";
      const reason = `the sandbox cannot offer the proxy for \`${option}\`${this.#isOwn ? "" : ` on its port ${PROXY_PORT}`}`;
      const cure = this.#isOwn ? "see that it has a loopback, and room on its disk" : "give it a loopback of its own";
      throw new FsError(inside.alive ? "ENOTSUP" : "EIO", reason, { cure, cause });
    }
  }

  useSecrets(secrets: Record<string, Secret> = {}): void {
    this.#vault?.use(secrets);
  }

  /** Serves one connection of a guest's, until it ends. */
  async serve(channel: Channel): Promise<void> {
    const proxy = (await this.#loaded)?.proxy;
    if (!proxy || this.#isClosed) throw new FsError("EACCES", "this sandbox has no network");
    const connection = new ChannelStream(channel);
    proxy.accept(connection);
    await connection.gone;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#cancelRenewal?.();
    await this.#loaded?.then(({ proxy }) => proxy.close(), logCaught);
  }

  async #load(
    allowlist: Allowlist,
    notify: (notice: string) => void,
  ): Promise<{ proxy: AllowlistProxy; authority?: Authority }> {
    const { AllowlistProxy } = await import("./proxy.ts");
    if (!this.#vault) return { proxy: new AllowlistProxy(allowlist, notify) };
    const { Authority } = await import("./secrets/authority.ts");
    const { Interceptor } = await import("./secrets/interceptor.ts");
    const authority = await Authority.derive(this.#inside.seeds.sandbox, this.#vault.hosts);
    return { proxy: new AllowlistProxy(allowlist, notify, new Interceptor(this.#vault, authority, notify)), authority };
  }

  #renewDaily(renew: () => Promise<unknown>): void {
    if (this.#isClosed || !this.#inside.alive) return;
    const task = (): void =>
      void renew()
        .catch(logCaught)
        .then(() => this.#renewDaily(renew));
    this.#cancelRenewal = systemRuntime.after(RENEWAL_MS, task, { background: true });
  }
}
