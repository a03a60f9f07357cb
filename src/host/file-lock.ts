import { logCaught } from "../debug.ts";
import { isBusy, openDatabase } from "../sqlite.ts";

/**
 * Locks a file until `close` or the end of the process, however it ends. Undefined if someone else holds it.
 * SQLite is the one way to an OS-held lock that both runtimes ship.
 */
export function openLockFile(path: string): { close(): void } | undefined {
  const db = openDatabase(path);
  try {
    db.exec("PRAGMA journal_mode = MEMORY");
    db.exec("BEGIN EXCLUSIVE");
    return { close: () => db.close() };
  } catch (error) {
    db.close();
    if (!isBusy(error)) throw error;
    return logCaught(error);
  }
}
