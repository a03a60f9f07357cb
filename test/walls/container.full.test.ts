import { beforeAll, describe } from "vitest";
import { canRunPodman, installPodman } from "../support/podman.ts";
import { containerSuites, startSuite } from "./container.ts";

if (!canRunPodman) console.warn("The tests of the provider container are skipped: they need root and a PID namespace.");

describe.runIf(canRunPodman)("container, under gVisor", { timeout: 300_000 }, () => {
  if (!canRunPodman) return;
  const podman = installPodman();
  beforeAll(podman.makeImages);

  describe("with Podman", () => {
    containerSuites(podman);
    startSuite(podman);
  });

  describe("with Docker's client", () => {
    const docker = podman.dockerClient();
    beforeAll(docker.serve);
    containerSuites(podman, docker.provider);
  });
});
