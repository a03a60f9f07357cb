import type { Row } from "../results.ts";

/** Loaded on demand, so that a scenario's memory holds nothing of the others. */
export const SCENARIOS: Record<string, () => Promise<() => AsyncIterable<Row>>> = {
  read: async () => (await import("./read.ts")).read,
  search: async () => (await import("./search.ts")).search,
  write: async () => (await import("./write.ts")).write,
  import: async () => (await import("./import.ts")).importRxjs,
  references: async () => (await import("./references.ts")).references,
  formats: async () => (await import("./formats.ts")).formats,
  scale: async () => (await import("./scale.ts")).scale,
  history: async () => (await import("./history.ts")).history,
  append: async () => (await import("./append.ts")).append,
  latency: async () => (await import("./latency.ts")).latency,
  costs: async () => (await import("./costs.ts")).costs,
  conversation: async () => (await import("./conversation.ts")).conversation,
  tenants: async () => (await import("./tenants.ts")).tenants,
  containment: async () => (await import("./containment.ts")).containment,
  crowd: async () => (await import("./containment.ts")).crowd,
  stream: async () => (await import("./stream.ts")).stream,
  "big-file": async () => (await import("./stream.ts")).bigFile,
  checkout: async () => (await import("./checkout.ts")).checkout,
  "checkout-10x": async () => (await import("./checkout.ts")).largeCheckout,
  "checkout-big-file": async () => (await import("./checkout.ts")).bigCheckout,
  sandboxes: async () => (await import("./sandboxes.ts")).sandboxes,
  remote: async () => (await import("./remote.ts")).remote,
  microvm: async () => (await import("./remote.ts")).microvm,
  containers: async () => (await import("./sandboxes.ts")).containers,
};
