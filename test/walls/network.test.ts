import { describe } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { allowlistSuite, portSuite, relaySuite } from "./network.ts";

describe.runIf(hasBubblewrap)("under bubblewrap", () => {
  relaySuite();
  portSuite();
  allowlistSuite();
});
