import { describe, expect, test } from "vitest";
import { hasMinio } from "../support/minio.ts";
import { noise } from "../support/noise.ts";
import { tempDir } from "../support/temp.ts";
import { bucketWith } from "../transfer/plain-objects.ts";
import { digest, folder, machine } from "../workspace/helpers.ts";
import { failed, names, PROVIDER, shellOn, text } from "./rig.ts";

const LARGE = noise("large", 2 ** 21 + 5);
const leftOut = (path, key) => expect.stringContaining(`'${path}' (the object '${key}')`);

describe.skipIf(!hasMinio)("real programs on references", () => {
  test("they read them, a rename or a touch keeps them in place, and an edit stores the file whole", async () => {
    const objects = { "d/moved": noise(1, 99_000), renamed: noise(2, 99_000), touched: LARGE, appended: "one\n" };
    const { open, refer, remove, asked, sent } = await bucketWith(objects);
    const fs = await open();
    await refer(fs);
    const { sh } = shellOn(fs, PROVIDER);
    expect(await sh("sha1sum < touched")).toContain(digest(LARGE));

    expect(await asked(() => sh("mv d e; mv renamed new; touch touched; echo two >> appended"))).toEqual([]);
    expect(sent()).toBeLessThan(5000);
    // Only the application makes references: a program's copy is stored.
    await sh("cp new copy");
    await fs.close();
    await remove("appended");
    const fresh = await open();
    expect(await asked(() => text(fresh, "copy"))).toEqual([]);
    expect(await text(fresh, "appended")).toBe("one\ntwo\n");
    const reads = () => Promise.all(["e/moved", "new", "touched"].map((name) => text(fresh, name)));
    expect(await asked(reads)).toEqual(["get data/d/moved", "get data/renamed", "get data/touched"]);
  });

  test("a stale file is left out and named, and no command removes or replaces it", async () => {
    const { config, refer, put, remove } = await bucketWith({ "d/changed": LARGE, "d/fine": "fine\n", gone: "gone\n" });
    const checkoutRoot = tempDir();
    const fs = await machine({ checkoutRoot }).mount(config);
    await refer(fs);
    await fs.link("/workspace/gone", "/workspace/link");
    await Promise.all([put("d/changed", "new\n"), remove("gone")]);
    const sizes = (fs) =>
      Promise.all(["d/changed", "gone", "link"].map(async (name) => (await fs.stat(`/workspace/${name}`)).size));
    const { shell } = shellOn(fs, PROVIDER);

    const first = await shell.exec("find . -type f; cat d/fine");
    expect(first).toMatchObject({
      exitCode: 0,
      stdout: "./d/fine\nfine\n",
      stderr: leftOut("/workspace/d/changed", "data/d/changed"),
    });
    expect(first.stderr).toEqual(leftOut("/workspace/link", "data/gone"));
    const spawned = await shell.spawn("echo ran >&2");
    expect(await spawned.wait()).toMatchObject({ exitCode: 0 });
    const output = await Array.fromAsync(spawned.logs());
    expect(output.map(({ text }) => text).join("")).toBe(`${first.stderr}ran\n`);

    for (const script of ["touch gone", "echo more >> gone", "sort gone > t; mv t gone", "mkdir gone; touch gone/x"]) {
      const result = await shell.exec(`${script}; echo "${script}" > saved`);
      expect(result, script).toMatchObject(failed("could not see '/workspace/gone'"));
      expect(await text(fs, "saved")).toBe(`${script}\n`);
    }
    expect(await shell.exec("mv saved gone")).toMatchObject(failed("nor was any removal"));
    expect(await text(fs, "saved")).toContain("mkdir gone");
    expect(await shell.exec("ls; mv d e")).toMatchObject({ exitCode: 0, stdout: "d\nsaved\n" });
    expect([await names(fs, "d"), await names(fs, "e")]).toEqual([["changed"], ["fine"]]);
    await fs.close();

    // The next process takes up the same checkout.
    const next = await machine({ checkoutRoot }).mount(config);
    const again = shellOn(next, PROVIDER);
    expect(await again.shell.exec("rm -rf ./*")).toMatchObject({ exitCode: 0, stderr: first.stderr });
    expect(await sizes(next)).toEqual([LARGE.length, 5, 5]);

    await next.rm("/workspace/link");
    await next.writeFile("/workspace/gone", "ours\n");
    await refer(next);
    expect(await again.sh("cat d/changed gone")).toBe("new\nours\n");
  });

  test("an attached folder's stale file is named too, and one whose object is put back is there again", async () => {
    const { open, refer, remove } = await bucketWith({ a: "a\n", b: "b\n" }, { versioned: true });
    const fs = await open();
    await refer(fs);
    const marker = await remove("a");
    const attach = { "/shared": { filesystem: fs, path: "/workspace" } };
    const own = shellOn(fs, PROVIDER);
    const tenant = shellOn(await machine({ checkoutRoot: tempDir() }).mount(folder()), PROVIDER, { attach });
    const both = PROVIDER === "local" ? "cat ../shared/*" : "cat /shared/*";
    expect(await own.shell.exec("cat *")).toMatchObject({ stdout: "b\n", stderr: leftOut("/workspace/a", "data/a") });
    expect(await tenant.shell.exec(both)).toMatchObject({ stdout: "b\n", stderr: leftOut("/shared/a", "data/a") });

    await remove("a", marker.VersionId);
    expect([await own.sh("cat *"), await tenant.sh(both)]).toEqual(["a\nb\n", "a\nb\n"]);
  });
});
