import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { FsError } from "../../src/errors.ts";
import { DEFAULT_TUNING } from "../../src/limits.ts";
import { simulated } from "../../src/workspace/mount/manager-resources.ts";
import { Random } from "../simulation/random.ts";
import { contents } from "../workspace/helpers.ts";
import { diskContents, PAUSE, PROVIDER, rig, sleeper } from "./rig.ts";

const FIRST_SEED = Number(process.env.S3CFS_SEED ?? 1);
const SEEDS = Number(process.env.S3CFS_CHECKOUT_SEEDS ?? 2);
const STEPS = 40;
/** So small that files of a few hundred bytes have several blocks and go up in packs. */
const tuning = { ...DEFAULT_TUNING, blockBytes: 64, packBytes: 512, checkpointRecords: 10 };

/** Every earlier mount has been closed or has crashed. */
const liveness = { hold: () => ({ instance: "", release() {} }), isDead: () => true };

function somePath(random: Random) {
  return Array.from({ length: random.pick([1, 1, 1, 2, 2, 3]) }, () => random.pick(["a", "b", "c", "d"])).join("/");
}

function someCommand(random: Random) {
  const [p, q] = [somePath(random), somePath(random)];
  const data = `seq ${random.between(1, 3)} ${random.span(300)}`;
  return random.pick([
    `${data} > ${p}`,
    `${data} > ${p}`,
    `${data} >> ${p}`,
    `mkdir -p ${p} && ${data} > ${p}/a`,
    `mkdir -p ${p}`,
    `printf ${random.between(0, 9)} | dd of=${p} bs=1 seek=${random.span(200)} conv=notrunc`,
    `sed -i ${random.span(50)}d ${p}`,
    `truncate -s ${random.span(400)} ${p}`,
    `rm -r ${p}`,
    `mv -T ${p} ${q}`,
    `mv -T ${p} ${q}`,
    `mv -T ${p} t && { mv -T ${q} ${p}; mv -T t ${q}; }`,
    `cp -aT ${p} ${q}`,
    `ln -fT ${p} ${q}`,
    `ln -sfT ${random.pick(["a", "b", "nowhere"])} ${p}`,
    `chmod ${random.pick(["700", "755", "750"])} ${p}`,
    `touch -h -d @${random.span(1e9)}.${random.span(999_999)} ${p}`,
  ]);
}

function someScript(random: Random) {
  const commands = Array.from({ length: random.between(1, 8) }, () => someCommand(random));
  return `{ ${commands.join("; ")}; } 2> /dev/null; true`;
}

async function someFileCall(random: Random, fs) {
  const [p, q] = [`/workspace/${somePath(random)}`, `/workspace/${somePath(random)}`];
  const data = `${random.word()}\n`.repeat(random.span(30));
  const call = random.pick([
    () => fs.writeFile(p, data),
    () => fs.writeFile(p, data),
    () => fs.appendFile(p, data),
    () => fs.mkdir(p, { recursive: true }),
    () => fs.rm(p, { recursive: true }),
    () => fs.rename(p, q),
    () => fs.cp(p, q, { recursive: true }),
    () => fs.link(p, q),
    () => fs.symlink("a", p),
    () => fs.chmod(p, 0o711),
    () => fs.utimes(p, new Date(0), new Date(random.word())),
  ]);
  await call().catch((error) => {
    if (!/^E(NOENT|EXIST|NOTDIR|ISDIR|NOTEMPTY|LOOP|PERM|INVAL)$/.test(error.code)) throw error;
  });
}

/** A folder's time that only tells of a passing file is put back by the next command. */
function withoutFolderTimes(tree) {
  return Object.fromEntries(
    Object.entries(tree).map(([path, facts]) => [path, facts.replace(/^(directory \d+) \S+/, "$1")]),
  );
}

test.for(Array.from({ length: SEEDS }, (_, index) => FIRST_SEED + index))(
  "real commands, file calls, restores and crashes leave checkout, mount and store alike: seed %i",
  async (seed) => {
    const random = new Random(seed);
    const site = rig(PROVIDER);
    const open = () => site.open({ manager: { [simulated]: { tuning, liveness } } });
    const onDisk = () => withoutFolderTimes(diskContents(site.onDisk(), "/workspace"));
    const inMount = async () => withoutFolderTimes(await contents(session.fs, "/workspace"));
    let session = await open();
    await session.sh("touch a");
    const revisions = [session.fs.revision];

    const steps = {
      async command() {
        await session.sh(someScript(random));
        expect(await inMount()).toEqual(onDisk());
      },
      async fileCalls() {
        for (let count = random.between(1, 5); count > 0; count--) await someFileCall(random, session.fs);
        const before = await inMount();
        await session.sh("true");
        expect(await inMount()).toEqual(before);
      },
      async both() {
        const running = await session.start(`${someScript(random)}; ${PAUSE}; ${someScript(random)}`);
        const before = await inMount();
        for (let count = random.between(1, 5); count > 0; count--) await someFileCall(random, session.fs);
        const called = await inMount();
        const { exitCode, stderr } = await running.resume();
        if (exitCode !== 0) expect(stderr).toContain("a file call or a restore changed");
        // Every file that the calls have written is still theirs. The last word of the facts is the digest.
        const after = await inMount();
        const bytes = (facts) => (facts?.startsWith("file") ? facts.split(" ").at(-1) : undefined);
        for (const [path, facts] of Object.entries(called)) {
          if (bytes(facts) && bytes(facts) !== bytes(before[path])) expect(bytes(after[path]), path).toBe(bytes(facts));
        }
      },
      restore: () => session.fs.restore(random.pick(revisions)),
      background: () => session.sh(`${sleeper()} &`),
      async restart() {
        await session.manager.close();
        if (random.chance(0.3)) site.loseCheckouts();
        session = await open();
      },
      /** The store dies at one of the commit's requests, and the home's records stay as they were then. */
      async crash() {
        const before = await inMount();
        const path = site.onDisk("../manifest");
        const manifest = readFileSync(path);
        let puts = random.between(0, 2);
        site.faults.put = () => {
          if (puts-- <= 0) throw new FsError("EACCES", "the process is dead");
        };
        const { exitCode } = await session.shell.exec(someScript(random));
        const wanted = onDisk();
        puts = 0;
        await session.manager.close().catch(() => {});
        writeFileSync(path, manifest);
        rmSync(site.onDisk("../unsaved.json"), { force: true });
        delete site.faults.put;
        session = await open();
        expect(await inMount()).toEqual(exitCode === 0 ? wanted : before);
      },
    };
    for (let step = 0; step < STEPS; step++) {
      const weights = { command: 10, fileCalls: 4, both: 5, restore: 2, background: 1, restart: 2, crash: 2 };
      const name = random.weighted(weights);
      try {
        await steps[name]();
        const { revision } = session.fs;
        await site.expectAgreement(session);
        expect(session.fs.revision).toBe(revision);
        revisions.push(revision);
      } catch (error) {
        throw Object.assign(error, { message: `at step ${step}, ${name}: ${error.message}` });
      }
    }
    expect(await session.fs.check()).toEqual({ problems: [] });
  },
);

test.for(Array.from({ length: SEEDS }, (_, index) => FIRST_SEED + index))(
  "so do scans and file calls that come while a command is changing the tree: seed %i",
  async (seed) => {
    const random = new Random(seed);
    const site = rig(PROVIDER);
    const session = await site.open({ manager: { [simulated]: { tuning, liveness } } });
    await session.sh("touch a");
    for (const withCalls of [false, true, false, true]) {
      const run = async (script: string) => {
        const { exitCode, stderr } = await session.shell.exec(script);
        if (exitCode !== 0)
          expect([withCalls, stderr]).toEqual([true, expect.stringContaining("a file call or a restore")]);
      };
      let isRunning = true;
      const meanwhile = async (step: () => Promise<unknown>) => {
        while (isRunning) await step();
      };
      await Promise.all([
        run(Array.from({ length: 25 }, () => someScript(random)).join("; ")).finally(() => (isRunning = false)),
        meanwhile(() => run("true")),
        withCalls && meanwhile(() => someFileCall(random, session.fs).then(() => sleep(5))),
      ]);
      await run("true");
      await site.expectAgreement(session);
    }
  },
);
