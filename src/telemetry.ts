import { AsyncResource } from "node:async_hooks";
import type * as Api from "@opentelemetry/api";
import { FsError } from "./errors.ts";

// All that is reported to OpenTelemetry. docs/operations/monitoring.md lists it.

const SCOPE = "s3-bun-cached-fs";
/** Where every 1.x copy of the API keeps what an SDK has registered. Until something is there, ours is not even loaded. */
const REGISTRY = Symbol.for("opentelemetry.js.api.1");
const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

/** Each has a span `s3cfs.<name>`, and a histogram `s3cfs.<name>.duration`. */
const STEPS = {
  mount: "Opening a workspace",
  lease: "Becoming the writer, with any wait for another",
  command: "A command, until its writes are durable",
  commit: "Encoding and storing one commit",
  "store.request": "One try at a request to the store",
} as const;

const COUNTERS = {
  "store.retries": { unit: "{request}", description: "Requests that were sent again" },
  "store.bytes": { unit: "By", description: "Bytes of objects that were sent or received" },
  "cache.reads": { unit: "{block}", description: "Blocks that were read, by where they were found" },
} as const;

/** Attributes with few values, which the metrics have too. Only spans have any other. */
const DIMENSIONS = ["s3cfs.readonly", "s3cfs.provider", "s3cfs.store.operation", "s3cfs.lease.waited", "error.type"];

export type Attributes = Record<string, string | number | boolean | undefined>;

export interface Step {
  /** An `error.type` marks the step as failed. */
  set(attributes: Attributes): void;
}

let api: typeof Api | undefined;
let loading: Promise<void> | undefined;
const instruments = new WeakMap<Api.MeterProvider, Map<string, Api.Histogram | Api.Counter>>();

/** Runs `work` in a span, and times it. Without an SDK that is a plain call, with no `step`. */
export function traced<T>(
  name: keyof typeof STEPS,
  attributes: () => Attributes,
  work: (step?: Step) => Promise<T>,
): Promise<T> {
  if (!(REGISTRY in globalThis)) return work();
  if (api) return observe(api, name, attributes(), work);
  loading ??= import("@opentelemetry/api").then((loaded) => {
    api = loaded;
  });
  return loading.then(() => traced(name, attributes, work));
}

export function count(name: keyof typeof COUNTERS, amount: number, attributes: Attributes): void {
  if (!api || amount === 0) return;
  instrument(api, name, (meter) => meter.createCounter(`s3cfs.${name}`, COUNTERS[name])).add(amount, attributes);
}

/** `error` is what the last try ended in, if the store answered at all. */
export function noteRetry(error: unknown): void {
  const attributes = { "error.type": error === undefined ? "timeout" : errorType(error) };
  count("store.retries", 1, attributes);
  api?.trace.getActiveSpan()?.addEvent("s3cfs.store.retry", attributes);
}

/** For a callback that an older pipe or timer calls: its spans belong under the one that is active now. */
export function inThisSpan<Args extends unknown[]>(callback: (...args: Args) => void): (...args: Args) => void {
  return api ? AsyncResource.bind(callback) : callback;
}

/** For work that a call only sets off, long after it has returned: its spans would stretch that call's trace. */
export function outsideSpans<T>(work: () => T): T {
  return api ? api.context.with(api.ROOT_CONTEXT, work) : work();
}

async function observe<T>(
  otel: typeof Api,
  name: keyof typeof STEPS,
  initial: Attributes,
  work: (step: Step) => Promise<T>,
): Promise<T> {
  const attributes = { ...initial };
  const kind = name === "store.request" ? otel.SpanKind.CLIENT : otel.SpanKind.INTERNAL;
  const span = otel.trace.getTracer(SCOPE).startSpan(`s3cfs.${name}`, { kind, attributes: initial });
  const step: Step = { set: (more) => void Object.assign(attributes, more) };
  const began = performance.now();
  try {
    return await otel.context.with(otel.trace.setSpan(otel.context.active(), span), () => work(step));
  } catch (error) {
    attributes["error.type"] = errorType(error);
    throw error;
  } finally {
    if (attributes["error.type"] !== undefined) span.setStatus({ code: otel.SpanStatusCode.ERROR });
    span.setAttributes(attributes).end();
    const options = { unit: "s", description: STEPS[name], advice: { explicitBucketBoundaries: SECONDS } };
    const dimensions = DIMENSIONS.flatMap((key) => (attributes[key] === undefined ? [] : [[key, attributes[key]]]));
    instrument(otel, name, (meter) => meter.createHistogram(`s3cfs.${name}.duration`, options)).record(
      (performance.now() - began) / 1000,
      Object.fromEntries(dimensions),
    );
  }
}

/** A meter belongs to the provider of its day, and an SDK may be registered or replaced at any time. */
function instrument<T extends Api.Histogram | Api.Counter>(
  otel: typeof Api,
  name: string,
  create: (meter: Api.Meter) => T,
): T {
  const provider = otel.metrics.getMeterProvider();
  const known = instruments.get(provider) ?? new Map();
  if (!known.has(name)) instruments.set(provider, known.set(name, create(provider.getMeter(SCOPE))));
  return known.get(name);
}

/** Never the message, which may quote a path or a command. */
function errorType(error: unknown): string {
  return error instanceof FsError ? error.code : error instanceof Error ? error.name : "_OTHER";
}
