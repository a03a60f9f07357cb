import type { Call, Orders, Outcome, Questions, Reports, SentError } from "./protocol.ts";

type Check = (...args: unknown[]) => boolean;

/** For a call that fails like any other if its arguments are wrong. */
const anything: Check = () => true;
const isBytes: Check = (bytes) => bytes instanceof Uint8Array;
const isError: Check = (error) => typeof (error as SentError | undefined)?.reason === "string";

function isOutcome(outcome: unknown): boolean {
  const given: Outcome = Object(outcome);
  return "rejection" in given ? isError(given.rejection) : Number.isFinite(given.exit?.exitCode);
}

const QUESTIONS: Record<keyof Questions, Check> = {
  ...{ files: anything, read: anything, readMore: anything, list: anything, peek: anything },
  ...{ search: anything, takeTurn: anything, poll: anything, tell: anything },
};

const ORDERS: Record<keyof Orders, Check> = {
  ...{ imply: anything, prefetch: anything, endTurn: anything, relay: anything },
  write: (method, _path, data) => (method === "writeFile" || method === "appendFile") && isBytes(data),
};

const REPORTS: Record<keyof Reports, Check> = {
  ready: (refusal) => refusal === undefined || isError(refusal),
  output: (stream, bytes) => (stream === "stdout" || stream === "stderr") && isBytes(bytes),
  failed: isError,
  done: isOutcome,
};

const CHECKS = new Map<unknown, Record<string, Check>>([
  ["question", QUESTIONS],
  ["order", ORDERS],
  ["report", REPORTS],
]);

/** Throws unless the protocol has such a call. What an interpreter has loaded can write to its pipe too. */
export function checkCall(message: unknown[]): Call {
  const [kind, name, ...args] = message as Call;
  const checks = CHECKS.get(kind);
  if (checks && Object.hasOwn(checks, name) && checks[name]?.(...args)) return message as Call;
  throw new TypeError("the protocol has no such call");
}
