import pLimit, { type LimitFunction } from "p-limit";
import * as v from "valibot";
import { FsError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import { amount, aString, check, optionsOf, rule, wholeNumber } from "../../options.ts";
import type { RecordBody, StoredService } from "../../storage/log/format/record.ts";
import type { Log } from "../../storage/log/log.ts";
import { withService } from "../../storage/log/replay/replica.ts";
import { someTags, textUpTo } from "../arguments.ts";
import type { CallContext } from "./call-context.ts";

const NAME = rule<string>(
  `a string of 1 to ${LIMITS.serviceNameBytes} bytes, valid Unicode without NUL`,
  (name) => name !== "" && v.is(textUpTo(LIMITS.serviceNameBytes), name),
);
const NEEDED = ["provider", "command", "cwd", "process"] as const;
// Any other field is refused, so that no variable's value can be stored by mistake.
const SERVICE = optionsOf({
  name: aString,
  provider: aString,
  command: aString,
  cwd: aString,
  process: aString,
  tags: someTags,
  stdin: v.literal("pipe", '"pipe"'),
  tty: optionsOf({ cols: wholeNumber, rows: wholeNumber }),
  timeoutMs: amount,
  released: v.literal(true, "true"),
});

/** Each log's changes are made in the order in which they were asked for. */
const queues = new WeakMap<Log, LimitFunction>();

export function servicesOf(log: Log): StoredService[] {
  return log.showsPast ? [] : structuredClone([...log.present.services]);
}

/** `context` is of no batch. */
export async function setService(
  context: CallContext,
  name: string,
  given: StoredService | undefined,
  ifProcess: string | undefined,
): Promise<boolean> {
  check(NAME, name, "the service's name");
  const service = given === undefined ? undefined : asStored(name, given);
  const { log } = context;
  const outcome = (): RecordBody | FsError | boolean => {
    const services = servicesOf(log);
    const stored = services.find((one) => one.name === name);
    if (ifProcess !== undefined && stored?.process !== ifProcess) return false;
    if (!service && !stored) return true;
    return (service && refusalOf(log, withService(services, name, service))) ?? { kind: "service", name, service };
  };
  const queue = queues.get(log) ?? pLimit(1);
  queues.set(log, queue);
  return queue(async () => {
    let result = await context.read(outcome, "latest");
    if (isRecord(result)) {
      // Taking the lease may bring another writer's records.
      await context.withTenure("spawn", "/", async ({ writer }) => {
        // A replay goes by the log's policy, which may not yet have what this mount has named.
        const isForbidden = (): boolean => service !== undefined && log.present.policy.commands === false;
        if (isForbidden()) await log.storePolicy();
        await writer.append(() => {
          result = isForbidden() ? forbidden() : outcome();
          return isRecord(result) ? result : undefined;
        });
      });
    }
    if (result instanceof FsError) throw result;
    return result !== false;
  });
}

function isRecord(outcome: RecordBody | FsError | boolean): outcome is RecordBody {
  return typeof outcome === "object" && !(outcome instanceof FsError);
}

/** What a replay will make of it. JSON has no Infinity, which is as good as no timeout. */
function asStored(name: string, service: StoredService): StoredService {
  check<unknown>(SERVICE, service, "the service");
  for (const field of NEEDED) check(aString, service[field], `the service's ${field}`);
  if (service.name !== name) throw new FsError("EINVAL", "a service must be stored under its own name");
  const timeoutMs = service.timeoutMs === Infinity ? undefined : service.timeoutMs;
  return JSON.parse(JSON.stringify({ ...service, timeoutMs }));
}

function forbidden(): FsError {
  return new FsError("EINVAL", "a service's command must be stored, which history.commands forbids in this workspace");
}

function refusalOf(log: Log, services: StoredService[]): FsError | undefined {
  if (log.policy.commands === false) return forbidden();
  if (services.length > LIMITS.services) {
    return new FsError("EINVAL", `a workspace has at most ${LIMITS.services} services`, { cure: "kill one" });
  }
  if (Buffer.byteLength(JSON.stringify(services)) <= LIMITS.servicesBytes) return undefined;
  const cure = "put long commands in script files";
  return new FsError("EINVAL", `a workspace's services take at most ${LIMITS.servicesBytes} bytes in all`, { cure });
}
