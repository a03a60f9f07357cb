import { describe } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { processSuites } from "./suites.ts";

describe.runIf(hasBubblewrap)("processes", () => processSuites("bubblewrap"));
