import { logCaught } from "../../debug.ts";
import { hasCode } from "../../errors.ts";
import { Refusal } from "../../http/responses.ts";
import type { Forks, Served } from "../../http/served.ts";
import { isWithin } from "../../paths.ts";
import { type MountConfig, type S3CachedFs, workspaceOf } from "../../workspace/index.ts";
import { describeLocation, type Location } from "../arguments.ts";
import { listingShell } from "../processes.ts";
import { LEASE_WAIT_MS, type Session } from "../session.ts";
import { Listing } from "./listing.ts";

/** A workspace that nobody looks at frees its memory. */
const IDLE_MS = 120_000;

/** The workspaces that `s3cfs ui` shows: one, or all at and under a prefix. */
export class Place {
  readonly name: string;
  readonly listing: Listing;
  readonly #session: Session;
  readonly #location: Location;
  readonly #prefix: string;
  readonly #isReadonly: boolean;
  #isSingle = false;

  private constructor(session: Session, location: Location, isReadonly: boolean) {
    this.name = describeLocation(location);
    this.listing = new Listing(() => session.manager.list(session.config(location)));
    this.#session = session;
    this.#location = location;
    this.#prefix = plainPrefix(location.prefix ?? "");
    this.#isReadonly = isReadonly;
  }

  /** Fails if the store cannot be read, or if no place is `given` and there is no workspace to show. */
  static async open(session: Session, given: Location | undefined, isReadonly: boolean): Promise<Place> {
    const place = new Place(session, session.place(given), isReadonly);
    if (given) await session.existingConfig(given);
    if (!given && (await session.exists(place.#location))) place.#isSingle = true;
    else {
      const [first, second] = await place.listing.first(2);
      place.#isSingle = first ? !second && first.prefix === place.#prefix : !given;
    }
    if (place.#isSingle) await place.#mount(place.#prefix);
    return place;
  }

  /** Undefined if a workspace has yet to be chosen. */
  async serve(chosen: string | undefined): Promise<Served | undefined> {
    if (chosen === undefined && !this.#isSingle) return undefined;
    const prefix = chosen === undefined ? this.#prefix : plainPrefix(chosen);
    if (this.#isSingle ? prefix !== this.#prefix : !isWithin(`/${prefix}`, `/${this.#prefix}`))
      throw new Refusal(404, "ENOENT", `'${chosen}' is not among the workspaces of ${this.name}`);
    const filesystem = await this.#mount(prefix);
    return {
      filesystem,
      shell: listingShell(filesystem),
      forks: this.#forksOf(filesystem),
      write: this.#isReadonly ? undefined : (work) => this.#write(prefix, filesystem, work),
      owner: { name: describeLocation({ ...this.#location, prefix }), place: this.#isSingle ? undefined : this.name },
    };
  }

  /** Its parent too, whose updates can be merged in the same way. */
  #forksOf(filesystem: S3CachedFs): Forks {
    const names = async (): Promise<string[]> => {
      const { forks, parent } = await workspaceOf(filesystem).relatives();
      return [parent ?? [], forks].flat().map((prefix) => prefix || ".");
    };
    const open: Forks["open"] = async (name) => {
      const fork = await this.#mount(plainPrefix(name)).catch((error) => {
        if (!hasCode(error, "ENODEV")) throw error;
        return logCaught(error);
      });
      return fork && (await workspaceOf(filesystem).isRelativeOf(fork)) ? fork : undefined;
    };
    return { names, open };
  }

  /** Holds the lease for this write alone, so that an agent need not wait for it to lapse. */
  async #write<T>(prefix: string, reader: S3CachedFs, work: (filesystem: S3CachedFs) => Promise<T>): Promise<T> {
    const { manager, options } = this.#session;
    // A mount for writing would create a workspace that has been destroyed anew.
    await reader.refresh();
    const writer = await manager.mount({ ...this.#config(prefix), leaseWaitMs: options.wait ?? LEASE_WAIT_MS });
    const result = await work(writer).finally(() => writer.close());
    await reader.refresh().catch(logCaught);
    return result;
  }

  #mount(prefix: string): Promise<S3CachedFs> {
    return this.#session.manager.mountFor(this, { ...this.#config(prefix), mode: "readonly", idleMs: IDLE_MS });
  }

  #config(prefix: string): MountConfig {
    return this.#session.config({ ...this.#location, prefix });
  }
}

function plainPrefix(prefix: string): string {
  return prefix === "." ? "" : prefix.split("/").filter(Boolean).join("/");
}
