import { describe, expect, test } from "vitest";
import { examples } from "../docs/examples.ts";
import { assumeRole } from "../support/assume-role.ts";
import { hasMinio } from "../support/minio.ts";
import { freshReader, machine, proxied } from "./rig.ts";
import { noise, readJournal } from "./workload.ts";

describe.skipIf(!hasMinio)("credentials that expire in mid-run", () => {
  async function expiring() {
    const { proxy, config, direct } = await proxied();
    const session = { valid: await assumeRole(direct), renewable: true };
    const first = session.valid;
    const provider = async () => (session.renewable ? session.valid : first);
    // MinIO's shortest session lasts 15 minutes, so the proxy ends them.
    proxy.fault = ({ headers }) =>
      headers["x-amz-security-token"] === session.valid.sessionToken
        ? undefined
        : { type: "status", status: 400, code: "ExpiredToken" };
    return { session, direct, fs: await machine().mount({ ...config, credentials: provider, leaseMs: 600_000 }) };
  }

  test("are refreshed unnoticed", async () => {
    const { session, direct, fs } = await expiring();
    for (const number of [1, 2, 3]) {
      session.valid = await assumeRole(direct);
      await fs.appendFile("/journal", `${number}\n`);
    }
    expect(await readJournal(await freshReader(direct))).toEqual([1, 2, 3]);
  });

  test("are EACCES until they can be refreshed, and mount and store then agree", async () => {
    const { session, direct, fs } = await expiring();
    await fs.appendFile("/journal", "1\n");
    Object.assign(session, { valid: await assumeRole(direct), renewable: false });
    await expect(fs.appendFile("/journal", "2\n")).rejects.toThrow(/EACCES.*s3:PutObject.*ExpiredToken/);
    session.renewable = true;
    await fs.appendFile("/journal", "3\n");
    const stored = await readJournal(await freshReader(direct));
    expect(stored.join()).toMatch(/^1,(2,)?3$/);
    expect(await readJournal(fs)).toEqual(stored);
  });
});

describe.skipIf(!hasMinio).for(examples("policies"))("the policies in the manual ($manual)", ({ blocks }) => {
  const [WRITER, READER, FORK] = blocks.map((block) => JSON.parse(block).Statement);

  async function allowed(direct, prefix, ...statements) {
    const policy = JSON.stringify({ Version: "2012-10-17", Statement: statements.flat() })
      .replaceAll("BUCKET", direct.bucket)
      .replaceAll("PREFIX", prefix)
      .replaceAll("PARENT", direct.prefix);
    return { ...direct, prefix, credentials: await assumeRole(direct, policy) };
  }

  test("let a writer do everything, and a reader only read, in their own workspace", async () => {
    const { direct } = await proxied();
    const [writer, reader] = [await allowed(direct, "w", WRITER), await allowed(direct, "w", READER)];
    const fs = await machine().mount(writer);
    await fs.writeFile("/large", noise(1, 9 * 2 ** 20));
    await fs.writeFile("/large", "small");
    expect((await fs.gc({ keepMs: 0 })).deletedObjects).toBeGreaterThan(0);
    await fs.close();

    const view = await freshReader(reader);
    expect(await view.readFile("/large", "utf8")).toBe("small");
    expect(await view.check()).toEqual({ problems: [] });
    await expect(machine().mount(reader)).rejects.toThrow(/EACCES.*allow s3:PutObject/);
    await expect(machine().mount({ ...writer, prefix: "w2" })).rejects.toMatchObject({ code: "EACCES" });
    await machine().destroy(writer);
    await expect(freshReader(reader)).rejects.toMatchObject({ code: "ENODEV" });
  });

  test("let a fork's writer stand on its parent", async () => {
    const { direct } = await proxied();
    const parent = await machine().mount(direct);
    await parent.writeFile("/file", "inherited");
    await parent.snapshot("base");
    const from = { prefix: "w", snapshot: "base" };
    const tooLittle = await allowed(direct, "fork", WRITER);
    await expect(machine().mount({ ...tooLittle, from })).rejects.toMatchObject({ code: "EACCES" });

    const config = await allowed(direct, "fork", WRITER, FORK);
    const fork = await machine().mount({ ...config, from });
    await fork.appendFile("/file", " and changed");
    expect(await fork.readFile("/file", "utf8")).toBe("inherited and changed");
    await fork.gc({ keepMs: 0 });
    await fork.close();
    await machine().destroy(config);
    expect(await parent.check()).toEqual({ problems: [] });
  });
});
