import { randomBytes } from "node:crypto";
import { createOpenTelemetryInstrumentation } from "@flue/opentelemetry";
import { instrument } from "@flue/runtime";
import { context, metrics, SpanStatusCode, trace } from "@opentelemetry/api";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { afterEach, beforeEach, expect, onTestFinished, test } from "vitest";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { startAgent } from "../flue/agent.ts";
import { bash, write } from "../flue/script.ts";
import { newSite } from "../flue/site.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { failure, folder, machine, mount, reader } from "./helpers.ts";

class Reader extends MetricReader {
  async onShutdown() {}
  async onForceFlush() {}
}

let exporter: InMemorySpanExporter;
let metricReader: Reader;

// Each test has an SDK of its own, which is registered long after the library was loaded.
beforeEach(() => {
  [exporter, metricReader] = [new InMemorySpanExporter(), new Reader()];
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register({ propagator: null });
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [metricReader] }));
});

afterEach(() => {
  for (const api of [trace, metrics, context]) api.disable();
});

const spans = (name: string) => exporter.getFinishedSpans().filter((span) => span.name === name);

/** The names of a span's ancestors, nearest first. */
function above(span): string[] {
  const parent = exporter.getFinishedSpans().find((one) => one.spanContext().spanId === span.parentSpanContext?.spanId);
  return parent ? [parent.name, ...above(parent)] : [];
}

async function allMetrics() {
  return (await metricReader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
}

/** A counter's sum or a histogram's count, for each value of one attribute. */
async function measured(name: string, attribute: string) {
  const totals = {};
  const { dataPoints = [] } = (await allMetrics()).find(({ descriptor }) => descriptor.name === name) ?? {};
  for (const { attributes, value } of dataPoints) {
    totals[attributes[attribute]] = (totals[attributes[attribute]] ?? 0) + (value.count ?? value);
  }
  return totals;
}

function shellOn(filesystem, options = {}) {
  const shell = new WorkspaceShell({ filesystem, ...options });
  onTestFinished(() => shell.close());
  return shell;
}

test("every request is a span and is counted, under the mount or commit that made it", async () => {
  const fs = await mount({ ...folder(), prefix: "a" });
  await fs.writeFile("/f", randomBytes(5000));
  await fs.close();
  const { requests } = fs.stats();
  const made = Object.fromEntries(Object.entries(requests).filter(([, amount]) => amount > 0));
  expect(await measured("s3cfs.store.request.duration", "s3cfs.store.operation")).toEqual(made);
  expect(spans("s3cfs.store.request")).toHaveLength(Object.values(requests).reduce((a, b) => a + b));
  expect(spans("s3cfs.mount")).toMatchObject([{ attributes: { "s3cfs.prefix": "a", "s3cfs.readonly": false } }]);
  expect(spans("s3cfs.lease").map(above)).toEqual([["s3cfs.mount"]]);
  const [commit, ...others] = spans("s3cfs.commit");
  expect([commit.attributes["s3cfs.revision"], others]).toEqual([fs.revision, []]);
  expect(spans("s3cfs.store.request").filter((span) => above(span)[0] === "s3cfs.commit")).toMatchObject([
    { attributes: { "s3cfs.store.operation": "put", "s3cfs.bytes": commit.attributes["s3cfs.bytes"] } },
  ]);
  expect((await measured("s3cfs.store.bytes", "s3cfs.store.operation")).put).toBeGreaterThan(5000);
});

test("cache reads are counted by where the block was", async () => {
  const [config, cacheRoot] = [folder(), folder().directory];
  const writer = await mount(config);
  await writer.writeFile("/f", randomBytes(5000));
  await writer.gc({ keepMs: 0 });
  const { memory = 0 } = await measured("s3cfs.cache.reads", "s3cfs.cache.source");
  for (const expected of [
    { store: 1, memory: memory + 1 },
    { store: 1, memory: memory + 2, disk: 1 },
  ]) {
    const manager = machine({ cacheRoot });
    const fs = await manager.mount({ ...config, mode: "readonly" });
    await fs.readFile("/f");
    await fs.readFile("/f");
    await manager.close();
    expect(await measured("s3cfs.cache.reads", "s3cfs.cache.source")).toEqual(expected);
  }
});

test("a retry, a refusal and a wait for the lease each show", async () => {
  const site = newSite();
  const fs = await mount(site.options().mount);
  let failures = 2;
  site.before = () => failures-- > 0 && Promise.reject(new TypeError("the line is down"));
  await fs.writeFile("/f", "x");
  expect(await measured("s3cfs.store.retries", "error.type")).toEqual({ TypeError: 2 });
  expect(spans("s3cfs.commit")[0].events.map(({ name }) => name)).toEqual(["s3cfs.store.retry", "s3cfs.store.retry"]);
  expect(spans("s3cfs.store.request").filter(({ status }) => status.code === SpanStatusCode.ERROR)).toHaveLength(2);

  await expect(mount(site.options({ leaseWaitMs: 100 }).mount)).rejects.toMatchObject(failure("EBUSY"));
  expect(spans("s3cfs.lease").map(({ attributes }) => attributes["s3cfs.lease.waited"])).toEqual([false, true]);
  expect(await measured("s3cfs.lease.duration", "s3cfs.lease.waited")).toEqual({ false: 1, true: 1 });
  expect(await measured("s3cfs.mount.duration", "error.type")).toEqual({ undefined: 1, EBUSY: 1 });

  const shell = shellOn(fs);
  const codes = [await shell.exec("exit 3"), await shell.exec("sleep 60", { timeoutMs: 50 })];
  site.refuse("put");
  codes.push(await shell.exec(">g"));
  expect(codes.map(({ exitCode }) => exitCode)).toEqual([3, 124, 74]);
  expect(spans("s3cfs.command").map(({ status, attributes }) => [status.code, attributes["error.type"]])).toEqual([
    [SpanStatusCode.UNSET, undefined],
    [SpanStatusCode.ERROR, "timeout"],
    [SpanStatusCode.ERROR, "EACCES"],
  ]);
});

test.each([["just-bash", {}], ["just-bash", { isolation: false }], ...(hasBubblewrap ? [["bubblewrap", {}]] : [])])(
  "on %s %j, a command that only reads has a span, with its own requests under it",
  async (provider, options) => {
    const config = folder();
    const writer = await mount(config);
    await writer.mkdir("/workspace");
    await writer.writeFile("/workspace/f", "content");
    // Only after a checkpoint does a reader not get it with the log.
    await writer.gc({ keepMs: 0 });
    const shell = shellOn(await reader(config), { provider, ...options });
    // An interpreter from the pool was started by an earlier command.
    await shellOn(await mount(folder()), { provider, ...options }).exec("true");
    exporter.reset();
    expect((await shell.exec("cat f")).stdout).toBe("content");
    const attributes = { "s3cfs.provider": provider, "s3cfs.command.text": "cat f", "process.exit.code": 0 };
    expect(spans("s3cfs.command")).toMatchObject([
      { attributes: { ...attributes, "s3cfs.revision": writer.revision } },
    ]);
    const gets = spans("s3cfs.store.request").filter((span) => span.attributes["s3cfs.store.operation"] === "get");
    expect(gets.length).toBeGreaterThan(0);
    expect(gets.map(above)).toEqual(gets.map(() => ["s3cfs.command"]));
  },
);

test.each([true, false])("with history.commands %s, only the command's text may tell of its work", async (commands) => {
  const fs = await mount({ ...folder(), history: { commands }, quota: { bytes: 1000 } });
  await fs.writeFile("/NAME", "CONTENT");
  const shell = shellOn(fs, { env: { KEY: "VARIABLE" } });
  await shell.exec("cat /N*; echo $KEY > copy # TEXT", { stdin: "INPUT" });
  expect((await shell.exec("seq 1000 > /N*")).exitCode).toBe(74);
  const said = exporter
    .getFinishedSpans()
    .map(({ name, attributes, events, status }) => [name, attributes, events, status]);
  const secrets = JSON.stringify([said, await allMetrics()]).match(/NAME|CONTENT|VARIABLE|INPUT|TEXT/g);
  expect(secrets).toEqual(commands ? ["TEXT"] : null);
});

test("an idle close is no part of the last call's trace", async () => {
  const site = newSite();
  const fs = await mount(site.options({ idleMs: 20 }).mount);
  await trace.getTracer("test").startActiveSpan("call", (span) => fs.writeFile("/f", "x").finally(() => span.end()));
  const requests = site.requests.length;
  await expect.poll(() => spans("s3cfs.store.request").length, { timeout: 60_000 }).toBeGreaterThan(requests);
  expect(above(spans("s3cfs.commit")[0])).toEqual(["call"]);
  expect(above(spans("s3cfs.store.request")[requests])).toEqual([]);
});

test("under Flue, commands and commits nest under the span of their own tool call", async () => {
  const dispose = instrument(createOpenTelemetryInstrumentation());
  const agent = await startAgent();
  onTestFinished(async () => {
    await agent.stop();
    await closeAllSandboxes();
    await dispose();
  });
  const options = newSite().options();
  agent.use(() => acceleratedFsSandbox(options));
  await agent.send("one", write("a", "1"), bash("cp a b"), { parallel: [bash("cat a"), bash("cat b")] });

  const commands = spans("s3cfs.command");
  expect(commands.map((span) => above(span)[0])).toEqual(Array(3).fill("execute_tool bash"));
  expect(new Set(commands.map((span) => span.parentSpanContext.spanId)).size).toBe(3);
  const ofTools = spans("s3cfs.commit").map((span) => above(span).filter((name) => /^(s3cfs|execute_tool)/.test(name)));
  expect(ofTools.slice(-2)).toEqual([["execute_tool write"], ["s3cfs.command", "execute_tool bash"]]);
});
