import { describe } from "vitest";
import { processSuites } from "./suites.ts";

describe.runIf(process.platform === "linux")("processes", () => processSuites("local"));
