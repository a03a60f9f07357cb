import { join } from "node:path";
import { expect, test } from "vitest";
import { text } from "../rig.ts";
import { held, machine, NEVER, soon } from "./helpers.ts";

const SHARED = { leaseMs: 200, leaseWaitMs: 60_000 };

/** Machine rule 9. */
export function services(type: string): void {
  const running = async ({ shell, sh }) => {
    await sh("true");
    const all = await shell.listProcesses();
    const states = await Promise.all(all.map((process) => process.status()));
    return all.filter((_, index) => states[index].state === "running");
  };
  const onAnother = (here, name, config = {}) =>
    here.open({ ...SHARED, provider: NEVER, ...config, manager: { checkoutRoot: join(here.top, name) } });

  test("it starts once, and with each new sandbox, with that shell's variables, until it is killed", async () => {
    const { shell, manager, here } = await machine(type, { shell: { env: { WHO: "first" } } });
    const start = () => shell.spawn("echo $WHO >> starts; sleep 300", { service: "web" });
    const [one, two] = await Promise.all([start(), start()]);
    expect(two.id).toBe(one.id);
    await soon(async () => expect((await shell.exec("cat starts")).stdout).toBe("first\n"));
    await manager.close();

    const next = await onAnother(here, "second", { shell: { env: { WHO: "second" } } });
    await soon(async () => expect(await next.sh("cat starts")).toBe("first\nsecond\n"));
    const [again] = await running(next);
    await again.kill();
    await next.manager.close();
    expect(await running(await onAnother(here, "third"))).toEqual([]);
  });

  test("an earlier machine stops its copy before it saves again", async () => {
    const first = await machine(type, { ...SHARED, provider: { autosaveMs: 20 } });
    const old = await first.shell.spawn(`${held("go")}; echo 1 > a; ${held("never")}; echo 2 > a`, { service: "web" });
    const second = await onAnother(first.here, "second");
    expect(await running(second)).toHaveLength(1);
    first.release("go");
    expect(await old.wait()).toMatchObject({ exitCode: 143 });
    expect([await running(first), await text(first.fs, "a")]).toEqual([[], "1\n"]);
    expect(await running(second)).toHaveLength(1);
  });

  test("it goes back to a machine that it has left once the other has closed, and a kill there ends it here", async () => {
    const first = await machine(type, SHARED);
    await first.shell.spawn("sleep 300", { service: "web" });
    const second = await onAnother(first.here, "second");
    expect(await running(second)).toHaveLength(1);
    await second.manager.close();
    expect(await running(first)).toHaveLength(1);

    const third = await onAnother(first.here, "third");
    await (await running(third))[0].kill();
    await third.manager.close();
    expect(await running(first)).toEqual([]);
  });

  test("a second server on the same machine leaves it where it is", async () => {
    const first = await machine(type, SHARED);
    const process = await first.shell.spawn("sleep 300", { service: "web" });
    const second = await first.here.open({ ...SHARED, provider: NEVER });
    expect((await second.shell.spawn("sleep 300", { service: "web" })).id).toBe(process.id);
    await second.manager.close();
    expect((await running(first)).map(({ id }) => id)).toEqual([process.id]);
  });

  test("it starts under no other type of provider, on no read-only mount, and in no fork", async () => {
    const { shell, fs, manager, here } = await machine(type, { prefix: "main" });
    await shell.spawn("sleep 300", { service: "web" });
    await fs.snapshot("now");
    await manager.close();
    const others = [
      { prefix: "main", mode: "readonly" },
      { prefix: "fork", from: { prefix: "main", snapshot: "now" } },
      ...(type === "local" ? [] : [{ prefix: "main", provider: { type: "local" } }]),
    ];
    for (const config of others) expect(await running(await onAnother(here, "second", config))).toEqual([]);
  });
}
