import { hasBubblewrap } from "../support/bubblewrap.ts";
import { describeAsOtherUser } from "../support/other-user.ts";
import { processSuites } from "./suites.ts";
// The library loads this at its first use, when the other user may be unable to read it.
import "../../src/machines/runner.ts";

describeAsOtherUser(() => processSuites(hasBubblewrap ? "bubblewrap" : "local"));
