import { beforeAll, describe } from "vitest";
import { canRunPodman, installPodman } from "../support/podman.ts";
import { containerSuites, startSuite } from "./container.ts";

if (!canRunPodman) console.warn("The tests of the provider container are skipped: they need root and a PID namespace.");

describe.runIf(canRunPodman)("container, under gVisor, with Podman", { timeout: 300_000 }, () => {
  if (!canRunPodman) return;
  const podman = installPodman();
  beforeAll(podman.makeImages);
  containerSuites(podman);
  startSuite(podman);
});
