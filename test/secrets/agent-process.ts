import { text } from "node:stream/consumers";
import { inspect } from "node:util";
import { createOpenTelemetryInstrumentation } from "@flue/opentelemetry";
import { instrument } from "@flue/runtime";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { startAgent } from "../flue/agent.ts";

// Runs one message on each of some machines, and prints what the tools said, what the model was sent, and the spans.
const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
instrument(createOpenTelemetryInstrumentation());
const agent = await startAgent();
const results = [];
for (const { options, steps } of JSON.parse(await text(process.stdin))) {
  agent.use(() => acceleratedFsSandbox(options));
  results.push(await agent.send("conversation", ...steps));
  await closeAllSandboxes();
}
const spans = exporter
  .getFinishedSpans()
  .map(({ name, attributes, events, status }) => ({ name, attributes, events, status }));
console.log(
  JSON.stringify({
    results,
    context: agent.lastContext(),
    spans: inspect(spans, { depth: 9, maxArrayLength: null, maxStringLength: null }),
  }),
);
await agent.stop();
