import type { Tool } from "../call.ts";

/** It answers as gawk 5 does. */
export const awk: Tool = {
  name: "awk",
  options: "F|field-separator= v|assign= f|file= e|source= i|include= k|csv b|characters-as-bytes r|re-interval",
  ordered: true,
  failure: 2,
  // The evaluator is large, and most scripts do without it.
  loadsLibrary: true,
  run: async (call) => (await import("./run.ts")).runAwk(call),
};

export const gawk: Tool = { ...awk, name: "gawk" };
