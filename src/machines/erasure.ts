import type { CheckoutSession } from "./checkout-session.ts";

/**
 * For `gc({ keepMs: 0 })`: rids an open checkout of what the workspace no longer has, and of its ended processes.
 * Returns false if it may still hold some of that: in unsaved work, or in a process's log or open files.
 */
export async function eraseFrom(session: CheckoutSession, cwds: string[], hasCommand: boolean): Promise<boolean> {
  const { checkout, journal } = session;
  await journal.prune(0);
  session.site.keepLogs?.();
  if (!checkout.isIntact || !checkout.mirror.follow()) return false;
  const isQuiet = !hasCommand && (await session.isEmpty());
  if (isQuiet && !checkout.mayBeDirty) await checkout.prepare(cwds, { isQuiet });
  else await checkout.update({ isQuiet: false });
  const isRewritten = await checkout.saveAfresh();
  // A remote machine's disk, and its log of this home, are out of reach.
  return !session.site.publish && isRewritten && isQuiet && !checkout.hasUnsavedWork && journal.list().length === 0;
}
