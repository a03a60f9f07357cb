import { expect, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { examples } from "./examples.ts";
import { runProgram } from "./program.ts";

/** In a project that lacks just-bash, which no real provider needs. */
const run = (program: string) => runProgram(program, { without: ["just-bash"] });

test.skipIf(!hasBubblewrap).for(examples("provider"))("the first example runs ($manual)", async ({ blocks }) => {
  expect(await run(blocks[0])).toBe("ref: refs/heads/main\n\n");
});

test.for(examples("ownProvider"))("its own provider runs commands ($manual)", async ({ blocks }) => {
  const [ownProvider, first] = blocks;
  expect(await run(ownProvider + first.replace('"bubblewrap"', '"polite"'))).toBe("ref: refs/heads/main\n\n");
});
