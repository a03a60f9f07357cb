import { describe } from "vitest";
import { tempDir } from "../support/temp.ts";
import { canRunBoxes } from "./box.ts";
import { remoteContract } from "./contract.ts";
import { hostedService } from "./hosted.ts";

describe.runIf(canRunBoxes)("remote, over streams that carry only text", () => {
  const service = hostedService(tempDir());
  remoteContract(() => service);
});
