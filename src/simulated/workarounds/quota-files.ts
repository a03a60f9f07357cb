import { buffer } from "node:stream/consumers";
import { hasCode } from "../../errors.ts";
import { StoredFiles } from "../../vfs/stored.ts";
import type { WalkedEntry } from "../../workspace/index.ts";

/**
 * A workspace under a quota. just-bash makes two writes of a redirection: an empty one that opens the file, then the
 * data. When the second is refused, the first is taken back, so that a write past the quota changes nothing.
 */
export class QuotaFiles extends StoredFiles {
  readonly #beforeOpen = new Map<string, WalkedEntry | "absent">();

  override writeFile(path: string, data: Uint8Array): Promise<void> {
    const write = (): Promise<void> => super.writeFile(path, data);
    return data.length === 0 ? this.#open(path, true, write) : this.#fill(path, write);
  }

  override appendFile(path: string, data: Uint8Array): Promise<void> {
    const write = (): Promise<void> => super.appendFile(path, data);
    return data.length === 0 ? this.#open(path, false, write) : this.#fill(path, write);
  }

  async #open(path: string, truncates: boolean, write: () => Promise<void>): Promise<void> {
    this.#beforeOpen.delete(path);
    let before: WalkedEntry | "absent" | undefined;
    if (!(await this.fs.exists(path))) before = "absent";
    else if (truncates && (await this.fs.stat(path)).type === "file")
      [before] = await this.workspace.transfer.walk(path);
    await write();
    if (before) this.#beforeOpen.set(path, before);
  }

  async #fill(path: string, write: () => Promise<void>): Promise<void> {
    const before = this.#beforeOpen.get(path);
    this.#beforeOpen.delete(path);
    try {
      await write();
    } catch (error) {
      if (before && hasCode(error, "EDQUOT")) await this.#takeBack(path, before);
      throw error;
    }
  }

  async #takeBack(path: string, before: WalkedEntry | "absent"): Promise<void> {
    const data = before === "absent" ? undefined : await buffer(before.read());
    // A parallel command may have had its own way with the file since.
    if (!(await this.fs.exists(path)) || (await this.fs.stat(path)).size > 0) return;
    if (before === "absent" || !data) return this.fs.rm(await this.fs.realpath(path));
    await this.fs.writeFile(path, data);
    await this.fs.utimes(path, before.mtime, before.mtime);
  }
}
