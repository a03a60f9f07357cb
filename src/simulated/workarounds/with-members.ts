import type { ResolvedCommandContext } from "just-bash";
import type { Bytes } from "./raw-bytes.ts";

export type Members = Partial<Omit<ResolvedCommandContext, "stdin">> & { stdin?: () => Bytes };

/** `context` with some members replaced. Its `stdin` is a getter that counts as reading, so it is not copied. */
export function withMembers(context: ResolvedCommandContext, { stdin, ...members }: Members): ResolvedCommandContext {
  const replaced: PropertyDescriptorMap = Object.getOwnPropertyDescriptors(members);
  if (stdin) replaced.stdin = { get: stdin, enumerable: true, configurable: true };
  return Object.create(null, { ...Object.getOwnPropertyDescriptors(context), ...replaced });
}
