import { logCaught } from "../../debug.ts";
import type { Editor } from "../../storage/namespace/edits.ts";
import type { StagedPlan } from "./staging.ts";

/** A plan that takes its parts as they come. Until the last one has, it yields a promise wherever it must wait. */
export function arriving<Part>(
  source: AsyncIterable<Part>,
  stepsOf: (editor: Editor, part: Part) => Generator<unknown, void>,
): StagedPlan {
  const parts: Part[] = [];
  let next = Promise.withResolvers<void>();
  let isWhole = false;
  const arrived = (async (): Promise<void> => {
    for await (const part of source) {
      parts.push(part);
      next.resolve();
      next = Promise.withResolvers();
    }
    isWhole = true;
  })();
  // It is met in its turn.
  arrived.catch(logCaught);
  return {
    operations: Number.POSITIVE_INFINITY,
    arrived,
    *steps(editor) {
      for (let index = 0; index < parts.length || !isWhole; ) {
        if (index < parts.length) yield* stepsOf(editor, parts[index++] as Part);
        else yield Promise.race([next.promise, arrived]);
      }
    },
  };
}
