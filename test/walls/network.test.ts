import { describe } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { hasPidNamespace } from "../support/pid-namespace.ts";
import { allowlistSuite, connectionSuite, portSuite } from "./network.ts";

describe.runIf(hasBubblewrap && hasPidNamespace)("under bubblewrap", () => {
  connectionSuite();
  portSuite();
  allowlistSuite();
});
