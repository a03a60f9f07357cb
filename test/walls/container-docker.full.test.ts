import { beforeAll, describe } from "vitest";
import { canRunPodman, installPodman } from "../support/podman.ts";
import { containerSuites } from "./container.ts";

describe.runIf(canRunPodman)("container, under gVisor, with Docker's client", { timeout: 300_000 }, () => {
  if (!canRunPodman) return;
  const podman = installPodman();
  const docker = podman.dockerClient();
  beforeAll(podman.makeImages);
  beforeAll(docker.serve);
  containerSuites(podman, docker.provider);
});
