import { describe } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { describeAsOtherUser } from "../support/other-user.ts";
import { hasPidNamespace } from "../support/pid-namespace.ts";
import { limitSuites } from "./limits.ts";
import { allowlistSuite, portSuite } from "./network.ts";
// The library loads this at its first use, when the other user may be unable to read it.
import "../../src/machines/sandbox/network/proxy.ts";

describe.runIf(hasBubblewrap && hasPidNamespace)("under bubblewrap", () =>
  describeAsOtherUser(() => {
    limitSuites();
    portSuite();
    allowlistSuite();
  }),
);
