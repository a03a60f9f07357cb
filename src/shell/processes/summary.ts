import type { ProcessStatus, WorkspaceProcess } from "../../provider/processes.ts";

/** A process as a list shows it. */
export interface ProcessSummary extends ProcessStatus {
  id: string;
  service: string | undefined;
  command: string;
  startedAt: Date;
  /** It has ended, and its writes have yet to be committed. */
  unsaved: boolean;
  /** The code of the error that kept its writes from being committed. */
  failure: string | undefined;
}

export async function summaryOf({ id, command, status, details }: WorkspaceProcess): Promise<ProcessSummary> {
  const now = await status();
  const { startedAt, isSettled, failure, service } = details();
  return { id, service, command, ...now, startedAt, unsaved: now.state !== "running" && !isSettled, failure };
}

export function describeStatus(status: ProcessStatus): string {
  return status.state === "exited" ? `exited ${status.exitCode}${causeOf(status)}` : status.state;
}

/** What follows an exit code that a timeout or a signal has brought about. */
export function causeOf({ signal, timedOut }: ProcessStatus): string {
  const cause = timedOut ? "timed out" : signal;
  return cause ? ` (${cause})` : "";
}
