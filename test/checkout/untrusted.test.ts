import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { hashOf } from "../../src/chunker.ts";
import { Checkout } from "../../src/machines/checkout/checkout.ts";
import { claimHome } from "../../src/machines/checkout/home.ts";
import { hostDisk } from "../../src/machines/checkout/host-disk.ts";
import { pathRules } from "../../src/supervisor/protocol/checkout/path-rules.ts";
import { RecordReader, RecordWriter } from "../../src/supervisor/protocol/checkout/records.ts";
import { workspaceOf } from "../../src/workspace/index.ts";
import { seeded } from "../faults/rig.ts";
import { noise } from "../support/noise.ts";
import { contents } from "../workspace/helpers.ts";
import { names, rig, text } from "./rig.ts";

// Machine rule 1, for what a supervisor says about a checkout: the real one's records, changed on their way.

const SEEDS = Number(process.env.S3CFS_LIES ?? 150);

/** `lie` is given each record of a request's answer, and gives those to send in its place. */
function lying(peer, lie) {
  return {
    open(request, args) {
      const channel = peer.open(request, args);
      const reader = new RecordReader(channel);
      async function receive() {
        const record = await reader.next();
        if (record === undefined) return undefined;
        const parts = [];
        const writer = new RecordWriter({ send: async (bytes) => void parts.push(Buffer.from(bytes)) });
        for (const each of lie(record, request)) writer[each instanceof Uint8Array ? "bytes" : "value"](each);
        await writer.flush();
        return Buffer.concat(parts);
      }
      return {
        send: (message) => channel.send(message),
        end: () => channel.end(),
        close: () => channel.close(),
        receive,
      };
    },
  };
}

async function liar() {
  const site = rig("local");
  const fs = await site.manager().mount({ store: site.store, quota: { bytes: 2_000_000, files: 50 } });
  await fs.mkdir("/workspace/d", { recursive: true });
  await fs.writeFile("/workspace/kept", "what the workspace holds");
  const mount = await workspaceOf(fs).withMount((open) => open);
  const home = claimHome(mount.closeHooks.checkoutRoot, `${mount.key}.00000000`);
  const honest = hostDisk(home.path);
  const state = { lie: (record) => [record] };
  const disk = { peer: lying(honest.peer, (record, request) => state.lie(record, request)) };
  const rules = pathRules({ reserved: ["/usr"], localPaths: [], cwd: "/workspace" });
  const events = { onStale() {}, onDelivered() {}, onConflict() {} };
  const open = () => Checkout.open({ home, mount, rules, events, disk: () => disk });
  let checkout = await open();
  onTestFinished(() => {
    checkout.close();
    home.release();
  });
  const prepare = () => checkout.prepare(["/workspace"], { isQuiet: true });
  await prepare();
  return {
    site,
    fs,
    state,
    prepare,
    at: (path) => join(checkout.root, "workspace", path),
    async startAfresh() {
      checkout.close();
      rmSync(join(home.path, "manifest"));
      checkout = await open();
    },
    commit() {
      checkout.markDirty();
      const request = {
        isAlone: true,
        looksFirst: false,
        quota: mount.context.policy(),
        onScan() {},
        cameLate: () => false,
      };
      return checkout.commit({ ...request, inBatch: (edit) => mount.inBatch({}, edit) }, () => {});
    },
  };
}

const isRowOf = (record, name) => record?.[0]?.[0] === `/workspace/${name}`;
const withRow = (record, fields) => [Object.assign([...record[0]], fields), false];
const KEPT = "what the workspace holds";

test.for([
  ["a path that leaves its folder", { 0: "/workspace/../new" }],
  ["a path under a file", { 0: "/workspace/kept/new" }],
  ["a reserved path", { 0: "/usr" }],
  ["a name with a NUL", { 0: "/workspace/a\0b" }],
  ["a mode with the bits of a type", { 2: 0o100644 }],
  ["the hash of bytes that it does not send", { 10: [hashOf(Buffer.from("another's"))] }],
  ["a true hash with a wrong length", { 9: [[0, 5000]], 10: [hashOf(Buffer.from(KEPT))] }],
  ["a chunk that no file has", { 9: [[999, 3]] }],
  ["a chunk of the workspace with a wrong length", { 9: [[1, 5000]] }],
])("%s is refused, and nothing is committed", async ([, fields]) => {
  const { fs, state, at, commit } = await liar();
  const { revision } = fs;
  writeFileSync(at("new"), "new");
  state.lie = (record) => [isRowOf(record, "new") ? withRow(record, fields) : record];
  await expect(commit()).rejects.toThrow(/^(EIO|EBUSY)/);
  expect([fs.revision, await names(fs)]).toEqual([revision, ["d", "kept"]]);
});

test("bytes are hashed by the server", async () => {
  const { fs, state, at, commit } = await liar();
  writeFileSync(at("new"), "new");
  let lies = 1;
  state.lie = (record) => [record instanceof Uint8Array && lies-- > 0 ? Buffer.from("lie") : record];
  await commit();
  expect([await text(fs, "new"), lies]).toEqual(["new", -1]);
});

test("only the files of an update are served, and not for ever", async () => {
  const { fs, state, prepare } = await liar();
  for (const want of [[5], [0, 0, 0]]) {
    await fs.writeFile("/workspace/new", `${want}`);
    state.lie = (record) => [record?.want ? { want, from: 0 } : record];
    await expect(prepare()).rejects.toThrow(/EIO.*not offered/);
    state.lie = (record) => [record];
    await prepare();
  }
});

test("no lie gives anything but an error of ours, or a commit that is sound and within the quota", async () => {
  const { site, fs, state, at, commit, prepare, startAfresh } = await liar();
  const odd = [
    null,
    true,
    -1,
    0,
    1,
    7,
    2 ** 53,
    1.5,
    1e300,
    "",
    "/",
    "/workspace",
    "/workspace/d",
    "/workspace/kept",
    "\ud800",
    [],
    {},
  ];
  const outcomes = { sound: 0, refused: 0 };
  for (let seed = 1; seed <= SEEDS; seed++) {
    const random = seeded(`lie ${seed}`);
    const pick = (list) => list[Math.floor(random() * list.length)];
    const garbled = (value) => {
      if (value instanceof Uint8Array) return pick([value.subarray(1), Buffer.alloc(value.length), null]);
      if (!(value instanceof Object) || random() < 0.1)
        return pick([...odd, typeof value === "number" ? value + 1 : value]);
      const key = pick(Object.keys(value)) ?? 0;
      return Object.assign(structuredClone(value), { [key]: garbled(value[key]) });
    };
    state.lie = (record) => [record];
    await startAfresh();
    await prepare();
    for (const name of ["d", "e", "f", "l"]) rmSync(at(name), { recursive: true, force: true });
    mkdirSync(at("e"));
    writeFileSync(at("e/a"), noise(seed % 10 === 0 ? 300_000 : 100, seed));
    renameSync(at("e"), at("d"));
    symlinkSync("d/a", at("l"));
    writeFileSync(at("f"), KEPT);

    // A record that is left out would only be waited for.
    state.lie = (record) =>
      random() > 0.15 || record?.want ? [record] : random() < 0.2 ? [record, record] : [garbled(record)];
    try {
      await commit();
      await fs.writeFile("/workspace/kept", `${KEPT} ${seed}`).catch(() => {});
      state.lie = (record) => (Array.isArray(record) && random() < 0.3 ? [garbled(record)] : [record]);
      await prepare();
      outcomes.sound++;
    } catch (error) {
      expect(error.name, `seed ${seed}: ${error.stack}`).toBe("FsError");
      outcomes.refused++;
    }
    await contents(fs, "/");
    expect(fs.stats().bytes).toBeLessThanOrEqual(2_000_000);
  }
  expect(await contents(await site.stored(), "/")).toEqual(await contents(fs, "/"));
  expect(await fs.check()).toEqual({ problems: [] });
  expect(Math.min(outcomes.sound, outcomes.refused)).toBeGreaterThan(SEEDS / 20);
});
