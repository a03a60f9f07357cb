import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe } from "vitest";
import { examples } from "../docs/examples.ts";
import { tempDir } from "../support/temp.ts";
import { storeContract } from "./contract.ts";

describe.for(examples("ownStore"))("the manual's own store ($manual)", ({ blocks: [code] }) => {
  async function newStore() {
    const file = join(tempDir(), "store.ts");
    writeFileSync(file, code);
    return { store: (await import(file)).store };
  }
  storeContract(newStore, { instant: true });
});
