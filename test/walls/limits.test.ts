import { describe } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { limitSuites } from "./limits.ts";

describe.runIf(hasBubblewrap)("under bubblewrap", limitSuites);
