import { relative } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { quote } from "../../src/machines/sandbox/layout.ts";
import { checkout, packed } from "../support/packed.ts";
import { hog, MIB } from "../walls/rig.ts";
import { bootDebian, type Vm } from "./debian-vm.ts";
import { addUser } from "./guest-suite.ts";

vi.setConfig({ testTimeout: 600_000, hookTimeout: 900_000 });

const SMALL = { limits: { memoryBytes: 64 * MIB } };
const killedByMemory = { exitCode: 137, stderr: expect.stringContaining("(limits.memoryBytes, ") };
/** It grows past all that the VM has. */
const ENDLESS_HOG = "perl -e 'push @all, q(a) x (32 << 20) for 1..100'";

let vm: Vm;

beforeAll(async () => {
  const { unpacked } = await packed();
  vm = await bootDebian({ memoryMib: 2048 });
  await vm.sh(`
    mkdir -p /opt/s3cfs/node_modules
    cd /opt/s3cfs
    cp -r /project/${relative(checkout, unpacked)} node_modules/s3-bun-cached-fs
    ln -s /project/node_modules node_modules/s3-bun-cached-fs/
    echo '{ "type": "module" }' >package.json
    cp /project/test/vm/guest/server.js .
    cp node_modules/s3-bun-cached-fs/deploy/systemd/s3cfs@.service /etc/systemd/system`);
});
afterAll(() => vm?.stop());

const until = (test: string) => vm.sh(`until ${test}; do sleep 0.5; done`);
const show = (unit: string, property: string) => vm.sh(`systemctl show --value --property=${property} ${unit}`);
const scopes = () => vm.sh("find /sys/fs/cgroup -name 's3cfs-*.scope'");

/** A workspace of whichever server is running. Its processes are stopped when the test ends. */
function workspace(name: string, options = {}) {
  const ask = async (request: object) => {
    const body = JSON.stringify({ name, provider: { type: "bubblewrap", ...options }, ...request });
    const curl = `curl -sS --retry 120 --retry-delay 1 --retry-connrefused -d ${quote(body)} 127.0.0.1:8080`;
    return JSON.parse(await vm.sh(`${curl} || { journalctl --lines=40; exit 1; }`));
  };
  onTestFinished(() => ask({ close: true }));
  return {
    ask,
    exec: (exec: string) => ask({ exec }),
    /** Spawns a script, and finds its pid and cgroup as the VM sees them. */
    async spawn(script = "sleep 9999") {
      const id = await ask({ spawn: `exec -a guest-${name} bash -c ${quote(`${script}; exit`)}` });
      expect(id).toBeTypeOf("string");
      const pid = await until(`pgrep --oldest -f '^guest-${name} '`);
      return { id, pid, cgroup: `/sys/fs/cgroup${await vm.sh(`cut -d: -f3 /proc/${pid}/cgroup`)}` };
    },
  };
}

describe("under the published unit", () => {
  let unit: string;
  beforeAll(async () => {
    unit = `s3cfs@${await addUser(vm, "s3cfs")}`;
    await vm.sh(`systemctl enable --now ${unit}`);
    return () => vm.sh(`systemctl stop ${unit}`);
  });

  it("default limits get a cgroup in a scope, which goes with the sandbox", async () => {
    const plain = workspace("plain");
    const { cgroup } = await plain.spawn();
    expect(await vm.sh(`ps -o user= -p ${await show(unit, "MainPID")}`)).toBe("s3cfs");
    expect(cgroup).toMatch(/\/user@\d+.service\/s3cfs.slice\/s3cfs-[\w-]+.scope\/s3cfs-\w+\/guests$/);
    expect(await vm.sh(`cd ${cgroup}; cat memory.max memory.swap.max pids.max`)).toMatch(/^\d+\n0\n4096$/);
    await plain.ask({ close: true });
    await expect.poll(scopes, { timeout: 120_000, interval: 1000 }).toBe("");
  });

  it("a memory hog harms only its sandbox, with a limit or with the default", async () => {
    const [neighbour, small, plain] = [workspace("neighbour"), workspace("small", SMALL), workspace("greedy")];
    const { id } = await neighbour.spawn();
    const server = await show(unit, "MainPID");
    expect(await small.exec(hog(100))).toMatchObject(killedByMemory);
    expect(await plain.exec(ENDLESS_HOG)).toMatchObject(killedByMemory);
    expect(await neighbour.ask({ status: id })).toEqual({ state: "running" });
    expect(await small.exec(hog(10))).toMatchObject({ exitCode: 0, stdout: "held\n" });
    expect(await show(unit, "MainPID")).toBe(server);
  });

  it.each([
    ["restart", "systemctl restart $unit"],
    ["crash", "systemctl kill --signal=KILL $unit"],
  ])("a spawned process survives a %s, and is adopted with its limits", async (name, command) => {
    const place = workspace(name, SMALL);
    const { id, pid } = await place.spawn("until [ -e go ]; do sleep 1; done; echo finished >result");
    const server = await show(unit, "MainPID");
    await vm.sh(`unit=${unit}; ${command}`);
    expect(await place.exec(hog(100))).toMatchObject(killedByMemory);
    expect(await show(unit, "MainPID")).not.toBe(server);
    expect(await vm.sh(`pgrep --oldest -f '^guest-${name} '`)).toBe(pid);
    await place.exec("touch go");
    expect(await place.ask({ wait: id })).toMatchObject({ exitCode: 0 });
    expect(await place.ask({ read: "/workspace/result" })).toBe("finished\n");
  });

  it("all limits hold, also after a daemon-reload", async () => {
    const place = workspace("limited", { limits: { memoryBytes: 64 * MIB, processes: 20, cpus: 0.5 } });
    const { cgroup } = await place.spawn();
    await vm.sh("systemctl daemon-reload; systemctl --user --machine=s3cfs@ daemon-reload");
    expect(await vm.sh(`cd ${cgroup}; cat memory.max pids.max cpu.max`)).toBe(`${64 * MIB}\n20\n50000 100000`);
    expect(await place.exec(hog(100))).toMatchObject(killedByMemory);
    const crowd = await place.exec("for n in $(seq 40); do sleep 500 & done; wait");
    expect(crowd.stderr).toContain("(limits.processes, 20) was met");
    const throttled = async () => Number(await vm.sh(`sed -n 's/^nr_throttled //p' ${cgroup}/cpu.stat`));
    const before = await throttled();
    await place.ask({ spawn: "while :; do :; done" });
    await expect.poll(throttled, { timeout: 120_000, interval: 1000 }).toBeGreaterThan(before + 5);
  });

  it("a scan pauses the guests with the freezer, and not with signals", async () => {
    const place = workspace("paused");
    const { cgroup } = await place.spawn("trap 'touch continued' CONT; while :; do date >>log; sleep 0.2; done");
    // While it has members, the kernel touches this file only as it freezes or thaws.
    const watch =
      'const watcher = fs.watch(process.argv[1], () => watcher.close()); fs.writeFileSync("/tmp/watching", "")';
    const froze = vm.sh(`timeout 120 node -e '${watch}' ${cgroup}/cgroup.events`);
    await until("[ -e /tmp/watching ]");
    await place.exec("touch first");
    await froze;
    const goesOn = "rm log; until [ -s log ] && [ $(wc -l <log) -gt 1 ]; do sleep 0.2; done; ls";
    expect(await place.exec(goesOn)).toMatchObject({ stdout: "first\nlog\n" });
  });

  it("the provider local gets a scope too, and none of its variables", async () => {
    const place = workspace("local", { type: "local" });
    const { stdout } = await place.exec("cat /proc/self/cgroup; env");
    expect(stdout).toMatch(/s3cfs.slice\/s3cfs-[\w-]+.scope$/m);
    expect(stdout).not.toMatch(/INVOCATION_ID|XDG_RUNTIME_DIR|DBUS_/);
  });

  it("a start whose scope is refused fails with systemd's words and a cure, and the next one works", async () => {
    const place = workspace("unplaced");
    await place.exec("true");
    await place.ask({ close: true });
    const manager = "systemctl --user --machine=s3cfs@";
    await vm.sh(`${manager} mask --now s3cfs.slice`);
    const { error } = await place.exec("true");
    await vm.sh(`${manager} unmask s3cfs.slice`);
    expect(error).toMatch(/ENOTSUP: .*s3cfs.slice is masked.*; see that systemd answers/);
    expect(await place.exec("echo fit")).toMatchObject({ stdout: "fit\n" });
  });
});

it("with no systemd of the user's, the published unit holds the cgroups itself, and can restart", async () => {
  const uid = await vm.sh("useradd --create-home plain; systemctl --quiet mask user@$(id -u plain); id -u plain");
  await vm.sh(`systemctl start s3cfs@${uid}`);
  onTestFinished(async () => void (await vm.sh(`systemctl stop s3cfs@${uid}`)));
  const { cgroup } = await workspace("fallback").spawn();
  await vm.sh("systemctl daemon-reload");
  expect(cgroup).toMatch(/\/s3cfs@\d+.service\/s3cfs-\w+\/guests$/);
  expect(await vm.sh(`cat ${cgroup}/memory.max`)).toMatch(/^\d+$/);
  await vm.sh(`systemctl restart s3cfs@${uid}`);
  expect(await workspace("fallback-small", SMALL).exec(hog(100))).toMatchObject(killedByMemory);
});

describe("under a unit that delegates nothing", () => {
  async function start(unit: string, ...properties: string[]): Promise<void> {
    const flags = properties.map((property) => `--property=${property}`).join(" ");
    await vm.sh(`systemd-run --unit=${unit} --working-directory=/opt/s3cfs ${flags} node server.js`);
    onTestFinished(async () => void (await vm.sh(`systemctl stop ${unit}`)));
  }

  it("root's sandboxes get scopes, so neither a hog nor a restart ends a neighbour", async () => {
    await start("as-root", "User=root");
    const place = workspace("roots", SMALL);
    const { id, cgroup } = await place.spawn();
    expect(cgroup).toMatch(/^\/sys\/fs\/cgroup\/s3cfs.slice\/s3cfs-[\w-]+.scope\//);
    await vm.sh("systemctl daemon-reload");
    expect(await place.exec(hog(100))).toMatchObject(killedByMemory);
    await vm.sh("systemctl restart as-root");
    expect(await place.ask({ status: id })).toEqual({ state: "running" });
  });

  // `kill` sets memory.oom.group, as Kubernetes does. `stop` is the default.
  it.each(["kill", "stop"])(
    "with OOMPolicy=%s and no cgroup to be had, a hog does not end the server",
    async (policy) => {
      await vm.sh(`useradd --create-home oom-${policy}`);
      await start(`oom-${policy}`, `User=oom-${policy}`, `OOMPolicy=${policy}`, "MemoryMax=1200M");
      const server = await show(`oom-${policy}`, "MainPID");
      const place = workspace("bounded");
      expect((await place.exec("ulimit -Hd")).stdout).toBe(`${900 * 1024}\n`);
      expect((await place.exec("dd if=/dev/zero of=/dev/null bs=1300M count=1")).stderr).toContain("memory exhausted");
      expect(await show(`oom-${policy}`, "MainPID")).toBe(server);
      const { error } = await workspace("refused", { limits: { cpus: 1 } }).exec("true");
      expect(error).toMatch(/ENOTSUP: limits.cpus cannot be kept: .* has not been delegated.*enable-linger/);
    },
  );
});

it("no scope is asked for from another PID namespace, where it would take some other process", async () => {
  const ask = `node -e 'import("/project/src/machines/sandbox/scope.ts").then(async ({ scopeFor }) => console.log(typeof await scopeFor("a")))'`;
  expect(await vm.sh(ask)).toBe("object");
  // Were it run, this would be seen.
  await vm.sh("printf '#!/bin/sh\\ntouch /tmp/asked' >/usr/local/bin/systemd-run; chmod +x /usr/local/bin/systemd-run");
  onTestFinished(async () => void (await vm.sh("rm /usr/local/bin/systemd-run")));
  for (const flags of ["--mount-proc", ""])
    expect(await vm.sh(`unshare --pid --fork ${flags} ${ask}`)).toBe("undefined");
  expect((await vm.run("test -e /tmp/asked")).exitCode).toBe(1);
});
