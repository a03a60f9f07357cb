import { describe } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { bubblewrapConfinement } from "./confinement.ts";
import { sandboxContract } from "./contract.ts";
import { jobContract } from "./jobs.ts";

/** The tests look at the host through /proc. */
export function providerSuites(): void {
  describe.runIf(process.platform === "linux")("local", () => {
    sandboxContract({ type: "local" });
    jobContract({ type: "local" });
  });
  describe.runIf(hasBubblewrap)("bubblewrap", () => {
    sandboxContract({ type: "bubblewrap" });
    jobContract({ type: "bubblewrap" });
    describe("confinement", bubblewrapConfinement);
  });
}
