import { statfsSync } from "node:fs";
import { logCaught } from "../../debug.ts";
import { diskUsage } from "../../host/disk-usage.ts";
import { Notices } from "../../host/notices.ts";
import { KiB, MiB } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import type { SupervisorConfig } from "../config.ts";
import type { Jobs } from "../processes/jobs.ts";
import { type RunAnswer, STREAM_NUMBERS, type StartArgs } from "../protocol/jobs.ts";
import type { Channel, Handler, Handlers } from "../protocol/peer.ts";
import type { OwnLimits } from "../protocol/remote.ts";
import { readCounter } from "../walls/counters.ts";

const TICK_MS = 200;
/** What a machine that is over its limit may still add, and the largest file that it may write: enough to tidy up. */
const TIDYING = { bytes: 64 * KiB, fileBytes: MiB };

/** In a machine whose kernel and disk are its own, the supervisor tells of the limits, and keeps the one on disk. */
export class OwnLimitWatch {
  readonly #config: SupervisorConfig;
  readonly #base: string;
  readonly #jobs: Jobs;
  readonly #notices = new Notices();
  #limits: OwnLimits | undefined;
  /** Of the supervisor's own files, as last measured. */
  #ownBytes = 0;
  #allowed = Infinity;
  #overruns = 0;
  #commands = 0;
  #scans = 0;
  #checking: Promise<void> = Promise.resolve();

  constructor(config: SupervisorConfig, base: string, jobs: Jobs) {
    this.#config = config;
    this.#base = base;
    this.#jobs = jobs;
    const others = jobs.followNotices;
    jobs.followNotices = () => {
      const all = [others?.(), this.#notices.follow()];
      return (exitCode) => all.map((news) => news?.(exitCode) ?? "").join("");
    };
  }

  around(inner: Handlers): Handlers {
    const [run, spawn, scan] = [inner.run, inner.spawn, inner["checkout.scan"]] as Handler[] as [
      Handler,
      Handler,
      Handler,
    ];
    return {
      ...inner,
      "machine.limits": (limits: OwnLimits) => this.#take(limits),
      run: (args: StartArgs, channel) => (this.#limits ? this.#run(run, args, channel) : run(args as never, channel)),
      spawn: (args: StartArgs, channel) => spawn(this.#admit(args) as never, channel),
      "checkout.scan": async (args, channel) => {
        this.#scans++;
        await Promise.resolve(scan(args, channel)).finally(() => this.#scans--);
      },
    };
  }

  #take(limits: OwnLimits): void {
    if (!this.#limits && limits.disk) setInterval(() => this.#tick(), TICK_MS).unref();
    this.#limits = limits;
    this.#notices.triggers = limits.signs.map((sign) =>
      "limit" in sign ? { notice: sign.notice, count: () => readCounter(this.#config, sign.limit) } : sign,
    );
  }

  /** What has grown while no guest ran is the workspace, which is no command's fault. */
  #admit(args: StartArgs): StartArgs {
    const { rlimits, disk } = this.#limits ?? {};
    const used = disk ? this.#used() : 0;
    const isOver = disk !== undefined && used > disk.bytes;
    if (disk) this.#allowed = isOver ? used + TIDYING.bytes : disk.bytes;
    return { ...args, rlimits: { ...args.rlimits, ...rlimits, ...(isOver && { fileBytes: TIDYING.fileBytes }) } };
  }

  async #run(run: Handler, args: StartArgs, channel: Channel): Promise<RunAnswer> {
    const [news, overruns, refused] = [this.#notices.follow(), this.#overruns, readCounter(this.#config, "processes")];
    this.#commands++;
    const answer = (await Promise.resolve(run(this.#admit(args) as never, channel)).finally(
      () => this.#commands--,
    )) as RunAnswer;
    if ("failure" in answer) return answer;
    // What a fork bomb has left would refuse every later command its processes.
    if (readCounter(this.#config, "processes") > refused) await this.#jobs.stop(args.id, "stop", { ms: 0 });
    await this.#check();
    const notices = news(answer.exitCode);
    if (notices) await channel.send(Buffer.concat([Uint8Array.of(STREAM_NUMBERS.stderr), Buffer.from(notices)]));
    return this.#overruns > overruns && answer.exitCode === 0 ? { exitCode: 1 } : answer;
  }

  /** A scan beside processes copies what they have changed. One that waits for a command's end has copied nothing yet. */
  #tick(): void {
    if (this.#commands === 0 && this.#scans > 0) return;
    if (this.#used() <= this.#allowed) return;
    if (this.#jobs.pids().length > 0) this.#check().catch(logCaught);
  }

  #check(): Promise<void> {
    this.#checking = this.#checking.catch(logCaught).then(async () => {
      const disk = this.#limits?.disk;
      if (!disk || this.#used() <= this.#allowed) return;
      this.#ownBytes = (await diskUsage(this.#base, new Pacer())).bytes;
      if (this.#used() <= this.#allowed) return;
      this.#overruns++;
      this.#notices.post(disk.notice);
      if ((await this.#jobs.purge("unspawned")) === 0 && this.#commands === 0) await this.#jobs.purge("all");
      this.#allowed = this.#used() + TIDYING.bytes;
    });
    return this.#checking;
  }

  #used(): number {
    const { blocks, bfree, bsize } = statfsSync(this.#config.root);
    return (blocks - bfree) * bsize - this.#ownBytes;
  }
}
