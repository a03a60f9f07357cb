import { FsError } from "../../src/index.ts";
import { attempt } from "./calls.ts";
import { type Actions, dawdle, type User, write } from "./user.ts";

/** An entry of the journal or a plain object's text would stand for the write that first made it. */
const isRepeatable = (text: string) => /^[^<{]+$/.test(text);

function erase({ fs, excuses }: User) {
  return attempt(fs.gc({ keepMs: 0 }), ...excuses);
}

/** Writes `text` to a new path, in one of the ways in, and often while a collection runs. */
async function writeAgain(user: User, text: string) {
  const { fs, machine, excuses } = user;
  const { random } = machine.world;
  const meanwhile = () => random.pick([erase, erase, dawdle, async () => {}])(user);
  const collected = random.chance(0.4) ? erase(user) : undefined;
  if (collected) await machine.sleep(random.between(0, 300));
  await write(user, ({ effects, contents }, id) => {
    const path = `/u${id}`;
    const way = random.pick(["file", "stream", "batch"]);
    const note = () => {
      effects.push(`write ${path}`);
      contents.set(path, text);
    };
    if (way === "batch") {
      return fs.batch(async (batch) => {
        if (!((await attempt(batch.writeFile(path, text), ...excuses)) instanceof FsError)) note();
        await meanwhile();
      });
    }
    note();
    async function* source() {
      yield Buffer.from(text);
      await meanwhile();
    }
    return way === "file" ? fs.writeFile(path, text) : fs.writeStream(path, source());
  });
  await collected;
}

/** Calls that name chunks which the workspace has had before. */
export const REUSE_ACTIONS = {
  /** What some file has or had: in the present, in history, in a snapshot or in a fork's origin. */
  async repeat(user) {
    const { timeline, machine } = user;
    const { random } = machine.world;
    const states = random.pick([timeline.states, timeline.origins, timeline.taken.map(({ files }) => files)]);
    const texts = [...new Set(states.flatMap((files) => Object.values(files)))].filter(isRepeatable);
    const gone = texts.filter((text) => !Object.values(timeline.files).includes(text));
    const text = random.pick(gone.length > 0 && random.chance(0.8) ? gone : texts);
    if (text) await writeAgain(user, text);
  },

  /** Removes a file, and writes its bytes again. */
  async churn(user) {
    const { fs, timeline, machine, excuses } = user;
    const [path, text] = machine.world.random.pick(Object.entries(timeline.files)) ?? [];
    if (!path || !text || !isRepeatable(text)) return;
    await attempt(fs.rm(path, { force: true }), ...excuses);
    await writeAgain(user, text);
  },
} satisfies Actions;
