import { FsError } from "../../errors.ts";
import { Notices } from "../../host/notices.ts";
import type { SupervisorConfig } from "../config.ts";
import type { Jobs } from "../processes/jobs.ts";
import type { Channel, Handlers, Peer } from "../protocol/peer.ts";
import type { Orders, Purge, SecretsOrder, TrustFiles } from "../protocol/walls.ts";
import { readCounter } from "./counters.ts";
import { dial, ProxyPort } from "./loopback.ts";
import { removedBytes, sample } from "./samples.ts";
import { watchDisk } from "./unattended.ts";

type WalledJobs = Pick<Jobs, "pids" | "purge" | "followNotices">;

/** The supervisor's part in a sandbox's network and limits. The server decides, for as long as there is one. */
export class Walls {
  readonly handlers: Handlers;
  readonly #config: SupervisorConfig;
  readonly #jobs: WalledJobs;
  readonly #notices = new Notices();
  readonly #proxyPort = new ProxyPort();
  #disk: Orders["disk"];
  #stopWatching: (() => void) | undefined;

  constructor(config: SupervisorConfig, jobs: WalledJobs) {
    this.#config = config;
    this.#jobs = jobs;
    jobs.followNotices = () => this.#notices.follow();
    this.handlers = {
      "walls.dial": (port: number, channel: Channel) => dial(port, channel),
      "walls.listen": (port: number) => this.#proxyPort.listen(port),
      "walls.secrets": (order: SecretsOrder) => this.#prepareSecrets(order),
      "walls.orders": (orders: Orders) => this.#take(orders),
      "walls.notice": (notice: string) => this.#notices.post(notice),
      "walls.sample": () => this.#ifConfined(() => sample(() => jobs.pids())),
      "walls.removed": (binds: string[]) => this.#ifConfined(() => removedBytes([config.root, ...binds])),
      "walls.purge": ({ all }: Purge) => jobs.purge(all ? "all" : "unspawned"),
    };
  }

  /** The server that drives the sandbox has come, or has gone for good. */
  onServer(peer: Peer | undefined): void {
    this.#proxyPort.server = peer;
    this.#stopWatching?.();
    this.#stopWatching = undefined;
    if (peer || !this.#disk) return;
    const { hasRoot, binds, asked, notice } = this.#disk;
    const [first, ...others] = hasRoot ? [this.#config.root, ...binds] : binds;
    if (!first) return;
    this.#stopWatching = watchDisk({ writable: [first, ...others], state: this.#config.state }, asked, async () => {
      this.#notices.post(notice);
      await this.#jobs.purge("all");
    });
  }

  async #prepareSecrets(order: SecretsOrder): Promise<TrustFiles & { port: number }> {
    const { listen } = order;
    const variables = { ...process.env, ...order.variables };
    const port = await ("port" in listen
      ? this.#proxyPort.listen(listen.port)
      : this.#proxyPort.listenShared(listen.hosts, variables));
    const { writeTrustFiles } = await import("./trust-files.ts");
    return { port, ...(await writeTrustFiles(this.#config.state, order, variables)) };
  }

  #take({ signs, disk }: Orders): void {
    this.#disk = disk;
    this.#notices.triggers = signs.map((sign) =>
      "limit" in sign ? { notice: sign.notice, count: () => readCounter(this.#config, sign.limit) } : sign,
    );
  }

  #ifConfined<T>(measure: () => T): T {
    if (this.#config.confined) return measure();
    throw new FsError("ENOTSUP", "only a confined sandbox can be measured");
  }
}
