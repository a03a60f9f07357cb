import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { hasMinio } from "../support/minio.ts";
import { noise } from "../support/noise.ts";
import { digest, folder, mount, objects } from "../workspace/helpers.ts";
import { bucketWith } from "./plain-objects.ts";

const NAMES = ["changed", "chmodded", "edited", "forged", "kept", "removed"];
const OBJECTS = { ...Object.fromEntries(NAMES.map((name) => [name, `${name} 1`])), zero: "" };
const gets = (...names) => [...names.map((name) => `get data/${name}`), "list data/"];

describe.skipIf(!hasMinio)("a repeated import", () => {
  test.for([false, true])("fetches only what has changed on either side (reference: %s)", async (reference) => {
    const { open, source, put, asked } = await bucketWith(OBJECTS);
    await put("link", "kept", { Metadata: { "s3cfs-type": "symlink" } });
    const fetched = (...names) => gets(...(reference ? [] : names));
    const again = (fs) => asked(() => fs.importFrom(source, { reference }));
    const first = await open();
    const result = await first.importFrom(source, { reference });
    const { revision } = first;
    expect(await again(first)).toEqual(fetched());
    await first.close();

    const second = await open();
    expect(await again(second)).toEqual(fetched());
    await second.gc({ keepMs: 0 });
    await second.close();

    const fs = await open();
    expect(await again(fs)).toEqual(fetched());
    expect([await fs.importFrom(source, { reference }), fs.revision]).toEqual([result, revision]);

    await put("changed", "changed 2");
    await put("new", "new 1");
    await fs.appendFile("/workspace/edited", "!");
    await fs.chmod("/workspace/chmodded", 0o600);
    await fs.rm("/workspace/removed");
    // Other bytes, with the size and the time that the import gave it.
    const { mtime } = await fs.stat("/workspace/forged");
    await fs.writeFile("/workspace/forged", "FORGED 1");
    await fs.utimes("/workspace/forged", mtime, mtime);
    expect(await again(fs)).toEqual(fetched("changed", "chmodded", "edited", "forged", "new", "removed"));
    expect(await again(fs)).toEqual(fetched());
    for (const name of [...NAMES, "new"])
      expect(await fs.readFile(`/workspace/${name}`, "utf8")).toBe(name === "changed" ? "changed 2" : `${name} 1`);
  });

  test("of the other kind changes where the bytes are", async () => {
    const { open, source, refer, remove, asked, sent } = await bucketWith({ a: noise("a", 50_000) });
    const fs = await open();
    await refer(fs);
    expect(await asked(() => fs.importFrom(source))).toEqual(gets("a"));
    expect(sent()).toBeGreaterThan(50_000);
    const copied = fs.revision;
    await refer(fs);
    await remove("a");
    expect((await fs.check()).problems).toHaveLength(1);
    const past = await open({ mode: "readonly", at: copied });
    expect(digest(await past.readFile("/workspace/a"))).toBe(digest(noise("a", 50_000)));
  });

  test("fetches a file again that has been found damaged", async () => {
    const bytes = noise("a", 50_000);
    const { config, asked } = await bucketWith({ a: bytes });
    const { leaseMs: _, ...source } = { ...config, prefix: "data" };
    const place = folder();
    const fs = await mount(place);
    await fs.importFrom(source);
    await fs.gc({ keepMs: 0 });
    const [pack] = objects(place, "data");
    writeFileSync(pack, readFileSync(pack).fill(0, 100, 200));
    expect((await fs.check()).problems).not.toEqual([]);

    expect(await asked(() => fs.importFrom(source))).toEqual(gets("a"));
    expect(await asked(() => fs.importFrom(source))).toEqual(gets());
    await fs.close();
    expect(digest(await (await mount(place)).readFile("/workspace/a"))).toBe(digest(bytes));
  });
});
