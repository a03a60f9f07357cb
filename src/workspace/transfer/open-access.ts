import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { Staging } from "../../storage/log/writer/staging.ts";
import { type Content, changeSteps, type PathChange } from "../../storage/namespace/change-set.ts";
import type { Editor } from "../../storage/namespace/edits.ts";
import { find } from "../../storage/namespace/resolve.ts";
import { commandLabel } from "../arguments.ts";
import { arriving } from "../io/arriving-plan.ts";
import { readMany } from "../io/read-many.ts";
import { Contents } from "../io/reading.ts";
import { stage } from "../io/staging.ts";
import { call, type HandleBackend } from "../mount/backend.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { OwnStore, TransferAccess, WalkedEntry } from "./access.ts";

type WalkedContent = Content & { contents: Contents };

/** With `context`, it works within that running call, which a close then waits for as a whole. */
export function transferAccess(backend: HandleBackend, context?: CallContext): TransferAccess {
  const run = async <T>(work: (context: CallContext) => T | Promise<T>): Promise<T> =>
    context ? work(context) : call(backend, work);
  return {
    readonly: backend.policy().readonly,
    ownStore: () => run((context) => ownStore(backend, context)),
    walk: (path) => run((context) => walk(context, path)),
    readAll: (files) => readMany(files, ({ content }) => (content as WalkedContent).contents),
    stage: (label, work) =>
      run((context) =>
        stage(context, { call: "import", path: "/", label: commandLabel(label) }, (staging, apply, writer) =>
          work({
            upload: (source) => staging.upload(source),
            refer: (object) => staging.refer(object),
            apply: (changes) =>
              apply({ operations: changes.length, steps: (editor) => steps(editor, staging, changes) }),
            applyArriving: (parts) => apply(arriving(parts, (editor, changes) => steps(editor, staging, changes))),
            receiptOf: ({ ino, content }) => {
              const receipt = context.view.namespace.receipts.of(ino);
              return receipt === undefined || staging.isDamaged(content.extents) ? undefined : receipt;
            },
            keepReceipts: (receipts) => writer.append({ kind: "imported", receipts }).catch(logCaught),
          }),
        ),
      ),
  };
}

function* steps(editor: Editor, staging: Staging, changes: PathChange[]): Generator<unknown, void> {
  for (const change of changes) {
    const { path } = change;
    if (change.type !== "file" || staging.holds(change.content)) yield;
    else throw new FsError("ESTALE", `'${path}' changed meanwhile, so nothing was saved`, { path });
  }
  yield* changeSteps(editor, changes, "import");
}

function ownStore(backend: HandleBackend, context: CallContext): OwnStore | Promise<OwnStore> {
  const { log } = context;
  const { objects, root, address } = log.store;
  return context.read((view) => ({
    config: backend.store,
    identity: address.identity,
    objects,
    root,
    workspace: view.head.workspace,
    kmsKeyId: log.policy.kmsKeyId,
    referencedKeys: () => new Set([log.present, context.view].flatMap(({ namespace }) => namespace.references.keys())),
  }));
}

function walk(context: CallContext, path: string): WalkedEntry[] | Promise<WalkedEntry[]> {
  return context.read((view) => {
    const { tree } = view.namespace;
    const top = find(tree, path, "follow", "stat").path;
    return Array.from(tree.walk(top), ([at, inode]) => {
      const contents = new Contents(context.log, view, at, inode.type === "file" ? inode : { ...inode, size: 0 });
      const content: WalkedContent = { tree, size: contents.size, extents: contents.extents, contents };
      return {
        ...inode,
        path: at.slice(top === "/" ? 1 : top.length + 1),
        mtime: new Date(inode.mtime),
        content,
        reference: contents.reference,
        read: () => contents.stream(),
      };
    });
  });
}
