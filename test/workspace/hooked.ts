import { FsError } from "../../src/index.ts";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";
import { realFolder } from "../../src/storage/store/open-store.ts";
import { workspaceOf } from "../../src/workspace/index.ts";
import { writeWholeFile } from "../../src/workspace/io/writing.ts";
import { testClock } from "../support/clock.ts";
import { tempDir } from "../support/temp.ts";
import { machine, mount } from "./helpers.ts";

export const openMount = (fs) => workspaceOf(fs).withMount((open) => open);

export const put = (context, path: string, text: string) =>
  writeWholeFile(context, path, Buffer.from(text), { mode: 0o644, exclusive: false });

/** A mount as its hooks have it, on a folder store that notes its requests, and that `before` can hold up or fail. */
export async function hooked(settings = {}) {
  const directory = realFolder(tempDir());
  const real = new DirectoryStore(directory);
  const clock = testClock();
  const site = {
    requests: [] as string[],
    told: [] as string[],
    before: undefined as ((request: string) => unknown) | undefined,
  };
  const pass =
    (kind) =>
    async (key, ...rest) => {
      site.requests.push(kind);
      await site.before?.(`${kind} ${key}`);
      return real[kind](key, ...rest);
    };
  const store = { get: pass("get"), put: pass("put"), list: pass("list"), delete: pass("delete") };
  const manager = machine({
    ...clock.config,
    onError: (error, { task }) => void site.told.push(`${task} ${error.code}`),
  });
  const own = { store, prefix: "a", leaseMs: 600_000, ...settings };
  const fs = await manager.mount(own);
  const open = await openMount(fs);
  const config = { directory, prefix: "a" };
  return Object.assign(site, {
    clock,
    manager,
    own,
    fs,
    open,
    config,
    save: (files: Record<string, string>, label = {}) =>
      open.inBatch({ background: true, ...label }, async (context) => {
        for (const [path, text] of Object.entries(files)) await put(context, path, text);
      }),
    refusePuts() {
      site.before = (request) => request.startsWith("put") && Promise.reject(new FsError("EACCES", "refused"));
    },
    /** How long others still have to wait, to the nearest 100 s, as the store shows it. */
    async lease() {
      await using other = await mount({ ...config, mode: "readonly" });
      return Math.round((await openMount(other)).context.log.leaseLeftMs / 100_000) * 100;
    },
    /** Writes as another server, on whose clock every lease has run out. */
    async takeOver() {
      const late = testClock();
      const other = await machine(late.config).mount({ ...config, lease: "lazy" });
      late.advance(700_000);
      await other.writeFile("/theirs", "");
      await other.close();
    },
  });
}
