import { describe } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { hasPidNamespace } from "../support/pid-namespace.ts";
import { limitSuites } from "./limits.ts";

describe.runIf(hasBubblewrap && hasPidNamespace)("under bubblewrap", limitSuites);
