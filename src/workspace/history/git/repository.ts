import { LIMITS } from "../../../limits.ts";
import { childPath, isWithin, parentPath } from "../../../paths.ts";
import { FILE_MODE, FOLDER_MODE } from "../../../storage/namespace/edits.ts";
import { type Step, type ThreeWayMerge, UNKNOWN } from "../merge/three-way.ts";
import { paced, pacedEach, pacedMap } from "../pacing.ts";
import { belongsTo, type Units } from "../units.ts";
import { bytesOf, bytesUpTo, type Maybe, newFile, sameVersion, type Version, versionAt } from "../version.ts";
import { idBytesOf, lackingPromisors } from "./config.ts";
import { stagedDigest } from "./index-file.ts";
import { type GitFiles, hasGrownFrom, readTips, refSegment, refsToKeep, type Tips } from "./refs.ts";

type Name = "base" | "ours" | "theirs";

interface Job {
  merge: ThreeWayMerge;
  step: Step;
  units: Units;
  /** Gets the paths of their state, where ours stays in place of it. */
  declined: Set<string>;
}

/** Paths in a repository. What has its contents' hash for a name can be added to any other. */
const OBJECT = /^(objects\/(?!info(\/|$)|pack$|pack\/multi-pack-index)|lfs\/objects\/)/;
const MODULE = /^(worktrees\/[^/]+\/)?modules\/./;
const INDEX = /^(worktrees\/[^/]+\/)?index$/;
const SHARED_INDEX = /^(worktrees\/[^/]+\/)?sharedindex\./;
const REFTABLE = /^(worktrees\/[^/]+\/)?reftable\//;
const NEW_FOLDER: Version = { ino: 0, type: "directory", mode: FOLDER_MODE, size: 0, nlink: 2, target: "" };

/**
 * The merge of one git repository, which is never by path. Its objects are the union of both sides. The rest, its
 * *state*, comes whole from the side that changed it. If both did, ours stays, and gets refs to their commits.
 */
export class RepositoryMerge {
  readonly #merge: ThreeWayMerge;
  readonly #step: Step;
  readonly #job: Job;
  readonly #root: string;
  /** Those at which theirs differs from the base. */
  readonly #differing: string[];
  /** The paths of the state, on any side, from the root. */
  readonly #state = new Set<string>();
  readonly #modules: RepositoryMerge[] = [];

  private constructor(job: Job, root: string, differing: string[]) {
    this.#job = job;
    this.#merge = job.merge;
    this.#step = job.step;
    this.#root = root;
    this.#differing = differing.filter((path) => path !== root && isWithin(path, root));
  }

  /** Settles all that lies under `root`. That folder itself is left to the merge by path. */
  static async run(job: Job, root: string, differing: string[]): Promise<void> {
    const repository = new RepositoryMerge(job, root, differing);
    await repository.#survey();
    await repository.#settle();
  }

  async #survey(): Promise<void> {
    const modules = new Set<string>();
    const note = (path: string): boolean => {
      const name = this.#nameOf(path);
      if (!belongsTo(this.#root, path) || OBJECT.test(name) || [...modules].some((module) => isWithin(path, module)))
        return false;
      const isModule = MODULE.test(name) && this.#job.units.isRepository(path);
      if (isModule) modules.add(path);
      else this.#state.add(name);
      return !isModule;
    };
    await paced(this.#merge.ours.walk(this.#root, note));
    await paced(this.#step.theirs.tree.walk(this.#root, note));
    await pacedEach(this.#differing, note);
    for (const root of modules) {
      const module = new RepositoryMerge(this.#job, root, this.#differing);
      await module.#survey();
      this.#modules.push(module);
    }
  }

  async #settle(): Promise<void> {
    const { ours } = this.#merge;
    const owns = (path: string): boolean => belongsTo(this.#root, path);
    const [inBase, inOurs, inTheirs] = (["base", "ours", "theirs"] as const).map((side) => this.#at(side, ""));
    if (inTheirs?.type !== "directory") {
      if (inOurs?.type === "directory" && inBase && !(await this.#differsAnywhere("base", "ours")))
        await paced(ours.removeChildren(this.#root, owns));
      return;
    }
    if (inOurs?.type !== "directory") {
      const wasThere = inBase && (inBase.type === "directory" || inBase === UNKNOWN);
      if (wasThere && !(await this.#differsAnywhere("base", "theirs"))) return;
      // Their new commits would go with a repository that we have removed.
      if (wasThere && !this.#merge.conflict([this.#root], false, true)) return this.#decline(this.#differing);
      const { theirs } = this.#step;
      return paced(theirs.tree.walk(this.#root, (path) => owns(path) && this.#put(path, versionAt(theirs, path))));
    }

    const theirsChanged = (await this.#differs("base", "theirs")) && (await this.#differs("ours", "theirs"));
    if (theirsChanged) await ((await this.#differs("base", "ours")) ? this.#keepBoth() : this.#takeTheirs());
    if (theirsChanged || this.#differing.some((path) => OBJECT.test(this.#nameOf(path)))) await this.#addObjects();
    for (const module of this.#modules) {
      if (module.#differing.length > 0) await module.#settle();
      if (!module.#at("theirs", "") && ours.names(module.#root).length === 0) ours.set(module.#root, undefined);
    }
  }

  /** Whether the state differs. Times, empty folders and what an index has cached of the files do not count. */
  async #differs(a: Name, b: Name, names = [...this.#state]): Promise<boolean> {
    const file = (side: Name, name: string): Maybe => {
      const version = this.#at(side, name);
      return version?.type === "directory" ? undefined : version;
    };
    const same = await pacedMap(names, (name) => sameVersion(file(a, name), file(b, name)));
    const differing = names.filter((name, index) => !same[index] && !SHARED_INDEX.test(name));
    if (!differing.every((name) => INDEX.test(name))) return true;
    for (const name of differing) {
      const digests = new Set<string | undefined>();
      for (const side of [a, b]) {
        const read = async (other: string): Promise<Buffer | undefined> => {
          const version = file(side, name.replace(/index$/, other));
          return version ? bytesUpTo(version, LIMITS.gitFileBytes) : Buffer.alloc(0);
        };
        digests.add(await stagedDigest(read, await this.#idBytes(side)));
      }
      if (digests.size > 1 || digests.has(undefined)) return true;
    }
    return false;
  }

  async #differsAnywhere(a: Name, b: Name): Promise<boolean> {
    for (const module of this.#modules) if (await module.#differsAnywhere(a, b)) return true;
    return this.#differs(a, b);
  }

  async #takeTheirs(): Promise<void> {
    const { ours } = this.#merge;
    // Our objects stay, so git must still know which of them lack their parents.
    const shallow = await this.#shallowOnlyIn("ours");
    const names = [...this.#state].sort().reverse();
    const same = await pacedMap(names, (name) => sameVersion(this.#at("ours", name), this.#at("theirs", name)));
    await pacedEach(names.entries(), ([index, name]) => {
      const [path, version] = [this.#pathOf(name), this.#at("theirs", name)];
      if (same[index] || (!version && ours.names(path).length > 0)) return;
      if (version) this.#put(path, version);
      else ours.set(path, undefined);
    });
    await this.#addLines("shallow", shallow);
  }

  async #keepBoth(): Promise<void> {
    const tables = [...this.#state].filter((name) => REFTABLE.test(name));
    const hasTheirTable =
      (await this.#differs("base", "theirs", tables)) && (await this.#differs("ours", "theirs", tables));
    const isForeign = hasTheirTable || (await this.#idBytes("ours")) !== (await this.#idBytes("theirs"));
    if (isForeign) {
      const path = this.#pathOf(hasTheirTable ? "reftable" : "config");
      if (this.#merge.conflict([path], false, true)) return this.#takeTheirs();
    }
    this.#decline(Array.from(this.#state, (name) => this.#pathOf(name)));
    if (isForeign) return;
    const [ourFiles, files] = [this.#files("ours"), this.#files("theirs")];
    const [ourTips, tips] = [await readTips(ourFiles), await readTips(files)];
    const wanted: Tips = new Map(tips);
    if (this.#step.isUndo) {
      // Of its own past it keeps only what the undone commits took away.
      const undone = await readTips(this.#files("base"));
      for (const [name, id] of tips)
        if (undone.get(name) === id || (await hasGrownFrom(ourFiles, ourTips, name, id))) wanted.delete(name);
    }
    const isFolder = (name: string): boolean => this.#at("ours", name)?.type === "directory";
    const kept = await refsToKeep(refSegment(this.#step.name), { tips: ourTips, isFolder }, { files, tips, wanted });
    await pacedEach(kept, ([name, id]) => this.#write(name, `${id}\n`));
    await this.#addLines("shallow", await this.#shallowOnlyIn("theirs"));
    await this.#addLines("objects/info/alternates", await this.#lines("theirs", "objects/info/alternates"));
    const config = await ourFiles.text("config");
    const promisors = lackingPromisors(config, await files.text("config"), refSegment(this.#step.name));
    if (promisors)
      this.#write("config", Buffer.concat([await bytesOf(this.#at("ours", "config")), Buffer.from(promisors)]));
    await this.#addWorktrees(tips);
  }

  #decline(paths: string[]): void {
    for (const path of paths) this.#job.declined.add(path);
  }

  /** One that they have added comes with its files, and would be no worktree without this. Its branch is not ours. */
  async #addWorktrees(tips: Tips): Promise<void> {
    for (const folder of [...this.#state].filter((name) => /^worktrees\/[^/]+$/.test(name))) {
      const inBase = this.#at("base", folder);
      if (inBase?.type === "directory" || !this.#at("theirs", folder)) continue;
      if (this.#at("ours", folder)) {
        // Two worktrees of one name would share a HEAD and an index.
        const isOne = await sameVersion(this.#at("ours", `${folder}/gitdir`), this.#at("theirs", `${folder}/gitdir`));
        if (isOne || !this.#merge.conflict([this.#pathOf(folder)], false, true)) continue;
        await paced(this.#merge.ours.removeChildren(this.#pathOf(folder)));
      }
      for (const name of [...this.#state].filter((name) => isWithin(name, folder)).sort()) {
        const version = this.#at("theirs", name);
        if (version) this.#put(this.#pathOf(name), version);
      }
      const [head = ""] = await this.#lines("theirs", `${folder}/HEAD`);
      const id = tips.get(head.replace(/^ref: /, ""));
      if (id) this.#write(`${folder}/HEAD`, `${id}\n`);
    }
  }

  async #addObjects(): Promise<void> {
    const { ours } = this.#merge;
    const { theirs } = this.#step;
    const lacking: string[] = [];
    for (const top of ["objects", "lfs/objects"]) {
      const known = new Map<string, Set<string>>();
      await paced(
        theirs.tree.walk(this.#pathOf(top), (path, { type }) => {
          const folder = parentPath(path);
          if (!known.has(folder)) known.set(folder, new Set(ours.names(folder).map((name) => childPath(folder, name))));
          if (type !== "directory" && OBJECT.test(this.#nameOf(path)) && !known.get(folder)?.has(path))
            lacking.push(path);
        }),
      );
    }
    await pacedEach(lacking, (path) => this.#put(path, versionAt(theirs, path)));
  }

  /** The commits at which one side's history is cut off, and which the other side lacks or has cut off too. */
  async #shallowOnlyIn(side: "ours" | "theirs"): Promise<string[]> {
    const other = side === "ours" ? "theirs" : "ours";
    const listed = new Set(await this.#lines(other, "shallow"));
    let ids = (await this.#lines(side, "shallow")).filter(
      (id) => /^[\da-f]+$/.test(id) && !listed.has(id) && !this.#at(other, `objects/${id.slice(0, 2)}/${id.slice(2)}`),
    );
    const { theirs } = this.#step;
    const packs = this.#pathOf("objects/pack");
    const names =
      other === "ours"
        ? this.#merge.ours.names(packs)
        : (await paced(theirs.tree.list(theirs.tree.lookup(packs)))).keys();
    for (const name of names) {
      if (ids.length === 0 || !name.endsWith(".idx")) continue;
      const index = await bytesOf(this.#at(other, `objects/pack/${name}`));
      ids = ids.filter((id) => !index.includes(id, "hex"));
    }
    return ids;
  }

  async #addLines(name: string, lines: string[]): Promise<void> {
    const known = await this.#lines("ours", name);
    const all = new Set([...known, ...lines]);
    if (all.size > new Set(known).size) this.#write(name, `${[...all].join("\n")}\n`);
  }

  async #lines(side: Name, name: string): Promise<string[]> {
    return (await this.#files(side).text(name)).split("\n").filter(Boolean);
  }

  async #idBytes(side: Name): Promise<number> {
    return idBytesOf(await this.#files(side).text("config"));
  }

  #files(side: Name): GitFiles {
    return { paths: [...this.#state], text: async (name) => String(await bytesOf(this.#at(side, name))) };
  }

  #write(name: string, text: string | Buffer): void {
    this.#put(this.#pathOf(name), newFile(Buffer.from(text), this.#at("ours", name)?.mode ?? FILE_MODE));
  }

  /** With the folders that it needs, up to the outermost repository's. */
  #put(path: string, version: Maybe): void {
    const { ours } = this.#merge;
    ours.set(path, version);
    const outermost = this.#job.units.repositoryOf(path);
    for (let at = parentPath(path); at !== outermost && ours.get(at)?.type !== "directory"; at = parentPath(at)) {
      const theirs = versionAt(this.#step.theirs, at);
      ours.set(at, theirs?.type === "directory" ? theirs : NEW_FOLDER);
    }
  }

  #at(side: Name, name: string): Maybe {
    const path = this.#pathOf(name);
    if (side === "base") return this.#step.baseAt(path);
    return side === "ours" ? this.#merge.ours.get(path) : versionAt(this.#step.theirs, path);
  }

  #pathOf(name: string): string {
    return name === "" ? this.#root : childPath(this.#root, name);
  }

  #nameOf(path: string): string {
    return path.slice(this.#root.length + 1);
  }
}
