import { FsError, pathError } from "../../errors.ts";
import { check } from "../../options.ts";
import type { Work } from "../../pacer.ts";
import { isWithin, parentPath } from "../../paths.ts";
import { sqliteUnit } from "../../sqlite-files.ts";
import { addPlaces } from "../../storage/blocks/placements.ts";
import { BaseUndo } from "../../storage/namespace/base-undo.ts";
import { compare, type Difference, isChange } from "../../storage/namespace/compare.ts";
import { chunksIn } from "../../storage/namespace/operations.ts";
import { type Lookup, tryFind } from "../../storage/namespace/resolve.ts";
import { type Restoration, restorePaths } from "../../storage/namespace/restore.ts";
import { aRevision, commandLabel } from "../arguments.ts";
import { type StagedPlan, stage } from "../io/staging.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { CloseHooks } from "../mount/close-hooks.ts";
import type { Revision, Scope } from "../types.ts";
import { noteUndone } from "./merge/format-1.ts";
import { paced, pacedEach } from "./pacing.ts";
import { rewrite } from "./rewrite.ts";
import { PathScope } from "./scope.ts";
import { revisionOf, type Side, Sides } from "./sides.ts";
import { Units } from "./units.ts";
import { type Maybe, versionAt } from "./version.ts";

export async function restore(
  context: CallContext,
  hooks: CloseHooks,
  revision: Revision,
  options: Scope,
): Promise<void> {
  check(aRevision, revision, "the revision");
  if (hooks.maySave) await hooks.saveBackground("go on");
  const { log } = context;
  const { path, exclude = [] } = options;
  const text = [`restore ${revision}`, path ?? [], exclude.length > 0 ? `except ${exclude.join(", ")}` : []]
    .flat()
    .join(" ");
  /** The files and symlinks that it would change. */
  const changedPaths = (): Promise<string[]> =>
    Sides.use(async (sides) => {
      const present = await context.read((view) => sides.live(log, view), "latest");
      const differences = await restoredDifferences(present, await sides.at(log, revision), options);
      const isLeaf = ({ before, after }: Difference): boolean =>
        [before, after].some((node) => node && node.type !== "directory");
      return differences.filter(isLeaf).map((one) => one.path);
    });
  return rewrite(context, hooks, changedPaths, () =>
    Sides.use((sides) =>
      context.withTenure("restore", path ?? "/", ({ writer, maintenance }) =>
        // Until the plan is applied, nothing else keeps a collection from the data that it brings back.
        maintenance.exclusively(() =>
          stage(context, { call: "restore", path: path ?? "/" }, async (_, apply) => {
            const present = sides.live(log, writer.replica);
            const plan = await Restore.of(present, await sides.at(log, revision), options);
            await apply(plan.staged, { text: commandLabel(text), always: true });
          }),
        ),
      ),
    ),
  );
}

/** What a restore of `past` would find different in `present`. */
export async function restoredDifferences(present: Side, past: Side, options: Scope): Promise<Difference[]> {
  return (await Restore.of(present, past, options)).differences.filter(isChange);
}

/** One restore, worked out beside whatever else is running. */
class Restore {
  /** Those in its scope. */
  differences: Difference[] = [];
  readonly #present: Side;
  readonly #past: Side;
  readonly #path: string | undefined;
  readonly #scope: PathScope;
  #units: Units | undefined;
  /** All of them, and the namespace's count of changes at which they hold. */
  #found: { differences: Difference[]; changes: number } | undefined;

  private constructor(present: Side, past: Side, options: Scope) {
    const { path } = options;
    const trees = [past.tree, present.tree];
    if (path !== undefined && trees.every((tree) => !placeOf(tree, path))) throw pathError("ENOENT", "restore", path);
    this.#present = present;
    this.#past = past;
    this.#path = path;
    this.#scope = PathScope.of(options, trees);
  }

  static async of(present: Side, past: Side, options: Scope): Promise<Restore> {
    const restore = new Restore(present, past, options);
    const all = await paced(restore.#compare());
    if (!restore.#scope.isWhole) {
      const readers = [present, past].map(
        (side) =>
          (path: string): Maybe =>
            versionAt(side, path),
      );
      restore.#units = await Units.of([restore.#scope.top, ...all.map(({ path }) => path)], readers);
      restore.#units.checkTop(restore.#scope, /^(config|description|hooks|info)($|\/)/);
    }
    await pacedEach(all, (one) => restore.#takes(one.path) && restore.differences.push(one));
    return restore;
  }

  get staged(): StagedPlan {
    const restore = this;
    const [present, past, scope] = [this.#present, this.#past, this.#scope];
    return {
      operations: this.differences.length,
      *steps(editor, edit) {
        const restoration = yield* restore.#restoration();
        const only = scope.isWhole ? undefined : (path: string): boolean => restore.#takes(path);
        const bases = yield* new BaseUndo(present.tree).undo(present.tree, past.tree, only);
        if (scope.isWhole) bases.push(...noteUndone(present.replica, revisionOf(past)));
        const chunks = yield* restorePaths(editor, restoration);
        for (const operation of bases) yield editor.apply(operation);
        addPlaces(edit, yield* past.tree.placesOf(chunks.concat(chunksIn(bases))));
        if (restore.#path !== undefined) checkRestored(restore.#path, scope.top, past.tree, editor.tree);
      },
    };
  }

  *#compare(): Work<Difference[]> {
    const { changes } = this.#present.replica.namespace;
    if (this.#found?.changes !== changes) {
      const tops = this.#scope.top === "/" ? ["/"] : sqliteUnit(this.#scope.top);
      this.#found = { differences: yield* compare(this.#present.tree, this.#past.tree, tops), changes };
    }
    return this.#found.differences;
  }

  *#restoration(): Work<Restoration> {
    const [paths, needed] = [new Set<string>(), new Set<string>()];
    for (const { path, before } of yield* this.#compare()) {
      if (this.#takes(path)) paths.add(path);
      else if (before) needed.add(parentPath(path));
      yield;
    }
    for (const { tree } of [this.#past, this.#present]) {
      for (const names of (yield* tree.namesOf([...paths])).values())
        for (const name of names) if (this.#takes(name)) paths.add(name);
    }
    for (const path of paths) {
      if (isWithin(parentPath(path), this.#scope.top)) paths.add(parentPath(path));
      yield;
    }
    for (const path of needed) needed.add(parentPath(path));
    return { past: this.#past.tree, paths: [...paths].sort(), needed, touches: !this.#scope.isWhole };
  }

  #takes(path: string): boolean {
    const isFolder = ({ tree }: Side): boolean => tree.lookup(path)?.type === "directory";
    return this.#units?.isIn(this.#scope, path, isFolder(this.#present) || isFolder(this.#past)) ?? true;
  }
}

function placeOf(tree: Lookup, path: string): string | undefined {
  const found = tryFind(tree, path, "keep");
  return typeof found === "string" ? undefined : found.path;
}

/** Through a symlink that has changed since, `path` names another place now than it did then. */
function checkRestored(path: string, top: string, past: Lookup, present: Lookup): void {
  const [then, now] = [placeOf(past, path), placeOf(present, path)];
  // Excluded files may keep a folder that was not there, or be all that it held.
  if (then === now || (now === top && !then) || (then === top && !now && !present.lookup(top))) return;
  const reason = `'${path}' leads through a symlink that has changed since that revision, so nothing was restored`;
  throw new FsError("EINVAL", reason, { cure: `restore that symlink first, or name '${top}'`, path });
}
